package console

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/render"
)

// These bound the text of one key, value or header: in a list, and where it is shown in full.
const (
	listClipBytes = 1 << 10
	pageClipBytes = 256 << 10
)

// clipBytes returns the bound for what r shows in full. JSON has none.
func (r *request) clipBytes() int {
	if r.json {
		return 0
	}
	return pageClipBytes
}

// binaryBytes decodes the base64 of binary content, which is clipped at a multiple of four.
func binaryBytes(c admin.Content) []byte {
	data, _ := base64.StdEncoding.DecodeString(c.Text)
	return data
}

// preview returns the beginning of c on one line, for a list.
func preview(c admin.Content) string {
	const textBytes, hexBytes = 300, 32
	if c.Kind != render.Binary {
		if len(c.Text) > textBytes {
			return render.Safe(render.Clip(c.Text, textBytes)) + "…"
		}
		return render.Safe(c.Text)
	}
	data := binaryBytes(c)
	if len(data) > hexBytes {
		return fmt.Sprintf("% x …", data[:hexBytes])
	}
	return fmt.Sprintf("% x", data)
}

// fullText returns all of c, laid out in lines. Line breaks and tabs stay as they are.
func fullText(c admin.Content) string {
	if c.Kind == render.Binary {
		return hex.Dump(binaryBytes(c))
	}
	text := c.Text
	var indented bytes.Buffer
	if c.Kind == render.JSON && isShallow(text) && json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	var out strings.Builder
	for {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			return out.String() + render.Safe(text)
		}
		out.WriteString(render.Safe(text[:end]))
		out.WriteByte(text[end])
		text = text[end+1:]
	}
}

// isShallow reports whether JSON is nested so little that indenting keeps it to a small multiple of its size.
func isShallow(text string) bool {
	const maxDepth = 16
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for depth := 0; depth <= maxDepth; {
		token, err := decoder.Token()
		if err != nil {
			return true // the text has ended, or json.Indent will refuse it too
		}
		switch token {
		case json.Delim('['), json.Delim('{'):
			depth++
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
	}
	return false
}
