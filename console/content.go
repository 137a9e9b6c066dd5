package console

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/render"
)

// A detail bounds how much of a record is shown.
type detail struct {
	textBytes   int // of a key, a value or a header
	decodeBytes int // beyond which data is cut before it is decoded
	headers     int
}

var (
	listed = detail{textBytes: 1 << 10, decodeBytes: 256 << 10, headers: 8}
	alone  = detail{textBytes: 256 << 10, decodeBytes: 4 << 20, headers: math.MaxInt}
	whole  = detail{textBytes: math.MaxInt, decodeBytes: math.MaxInt, headers: math.MaxInt}
)

// A content is a key or a value as it is shown.
type content struct {
	render.Shown
	Clipped bool `json:"clipped,omitempty"`
	// Bytes is its stored size, and Raw all that is stored unless it is clipped.
	Bytes int64  `json:"bytes"`
	Raw   []byte `json:"base64,omitzero"`
}

func newContent(codec string, data []byte, d detail) content {
	v := content{Bytes: int64(len(data))}
	if len(data) > d.decodeBytes {
		v.Shown = render.Show(codec, data[:runeStart(data, d.textBytes)])
		v.Clipped = true
	} else {
		v.Shown = render.Show(codec, data)
	}
	if len(v.Text) > d.textBytes {
		v.Text = strings.Clone(v.Text[:runeStart(v.Text, d.textBytes)])
		v.Clipped = true
	}
	if !v.Clipped && len(data) <= d.textBytes {
		v.Raw = bytes.Clone(data)
	}
	return v
}

// runeStart moves n, which is less than len(text), back to where a character begins.
func runeStart[T string | []byte](text T, n int) int {
	for low := n - utf8.UTFMax + 1; n > low && !utf8.RuneStart(text[n]); {
		n--
	}
	return n
}

func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return text[:runeStart(text, n)] + "…"
}

// binary undoes the base64 of a binary content, which is clipped at a multiple of four.
func (d content) binary() []byte {
	data, _ := base64.StdEncoding.DecodeString(d.Text)
	return data
}

// Line is the content in a list.
func (d content) Line() string {
	const lineBytes, hexBytes = 300, 32
	if d.Kind != render.Binary {
		return render.Safe(clip(d.Text, lineBytes))
	}
	if data := d.binary(); len(data) > hexBytes {
		return fmt.Sprintf("% x …", data[:hexBytes])
	}
	return fmt.Sprintf("% x", d.binary())
}

// Block is the content on a page of its own.
func (d content) Block() string {
	text := d.Text
	if d.Kind == render.Binary {
		return hex.Dump(d.binary())
	}
	var indented bytes.Buffer
	if d.Kind == render.JSON && isShallow(text) && json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	var out strings.Builder
	for {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			return out.String() + render.Safe(text)
		}
		out.WriteString(render.Safe(text[:end]) + text[end:end+1])
		text = text[end+1:]
	}
}

// isShallow reports whether indenting JSON keeps it to a small multiple of its size.
func isShallow(text string) bool {
	const maxDepth = 16
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return depth <= maxDepth
}
