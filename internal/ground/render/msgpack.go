package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// A transcoder writes msgpack as JSON, in the order stored. Its output is a small multiple
// of its input.
type transcoder struct {
	in  msgwire.Reader
	out []byte
	// inKey is set inside a map's key.
	inKey bool
}

func msgpackToJSON(data []byte) (text []byte, ok bool) {
	var t transcoder
	if t.in.Reset(data) != nil {
		return nil, false
	}
	t.out = make([]byte, 0, len(data)+len(data)/2)
	err := t.value()
	return t.out, err == nil
}

func (t *transcoder) value() error {
	switch kind := t.in.Kind(); kind {
	case msgwire.Bool:
		b, err := t.in.Bool()
		t.out = strconv.AppendBool(t.out, b)
		return err
	case msgwire.Integer:
		n, large, err := t.in.Integer()
		if large {
			t.out = strconv.AppendUint(t.out, uint64(n), 10)
		} else {
			t.out = strconv.AppendInt(t.out, n, 10)
		}
		return err
	case msgwire.Float32:
		return t.float(32)
	case msgwire.Float64:
		return t.float(64)
	case msgwire.String, msgwire.Binary:
		b, err := t.in.Bytes()
		if kind == msgwire.String && utf8.Valid(b) {
			t.out = appendQuoted(t.out, string(b))
		} else {
			t.out = appendBytes(t.out, b)
		}
		return err
	case msgwire.Array:
		return t.container("[]", t.in.ArrayLen, t.value)
	case msgwire.Map:
		return t.container("{}", t.in.MapLen, t.entry)
	case msgwire.Extension:
		return t.extension()
	}
	t.in.Skip()
	t.out = append(t.out, "null"...)
	return nil
}

func (t *transcoder) float(bits int) error {
	f, err := t.in.Float()
	t.out = appendFloat(t.out, f, bits)
	return err
}

func (t *transcoder) container(brackets string, length func() (int, error), member func() error) error {
	n, err := length()
	if err != nil {
		return err
	}
	t.out = append(t.out, brackets[0])
	for i := range n {
		if i > 0 {
			t.out = append(t.out, ',')
		}
		if err := member(); err != nil {
			return err
		}
	}
	t.out = append(t.out, brackets[1])
	return nil
}

// entry quotes a key that is not a string. It refuses to do so within another such
// key, which no Go map has, since each level would double the escapes.
func (t *transcoder) entry() error {
	start := len(t.out)
	nested := t.inKey
	t.inKey = true
	if err := t.value(); err != nil {
		return err
	}
	t.inKey = nested
	if t.out[start] != '"' {
		if nested {
			return errors.New("a map's key holds a map whose keys are not strings")
		}
		t.out = appendQuoted(t.out[:start], string(t.out[start:]))
	}
	t.out = append(t.out, ':')
	return t.value()
}

// extension writes a time if RFC 3339 can express it, and otherwise the extension's bytes.
func (t *transcoder) extension() error {
	const year0, year10000 = -62167219200, 253402300800
	id, body, err := t.in.Extension()
	if err != nil {
		return err
	}
	if at, err := msgwire.Timestamp(id, body); err == nil && at.Unix() >= year0 && at.Unix() < year10000 {
		t.out = appendQuoted(t.out, at.Format(time.RFC3339Nano))
		return nil
	}
	t.out = fmt.Appendf(t.out, `{"extension":%d,"data":%s}`, id, appendBytes(nil, body))
	return nil
}

func appendBytes(dst, b []byte) []byte {
	dst = append(dst, `"`+base64Prefix...)
	dst = base64.StdEncoding.AppendEncode(dst, b)
	return append(dst, '"')
}
