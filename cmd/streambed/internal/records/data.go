package records

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/streambed/streambed/internal/ground/render"
)

// decode returns the bytes of the key and the value, each nil if it is missing.
func (p *pair) decode(codecs Codecs) (key, value []byte, err error) {
	key, err = decodeData("key", codecs.Key, p.Key, p.KeyBase64)
	if err != nil {
		return nil, nil, err
	}
	value, err = decodeData("value", codecs.Value, p.Value, p.ValueBase64)
	return key, value, err
}

func decodeData(name, codec string, shown json.RawMessage, exact *string) ([]byte, error) {
	if exact == nil {
		return encode(name, codec, shown)
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(*exact))
	if err != nil {
		return nil, fmt.Errorf("%sBase64 is not base64: %w", name, err)
	}
	// Otherwise an edit of the readable field would be dropped in silence.
	if shown != nil && !sameJSON(shown, render.Show(codec, data).AppendJSON(nil)) {
		return nil, fmt.Errorf("%s and %[1]sBase64 differ; remove the one that should not be stored", name)
	}
	return data, nil
}

// sameJSON disregards what a tool that passes JSON on may change: spaces, escapes, the
// order of fields, and digits that a float64 cannot hold.
func sameJSON(a, b []byte) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// encode returns the bytes that a codec has for a readable field.
func encode(name, codec string, shown json.RawMessage) ([]byte, error) {
	switch {
	case isNull(shown):
		return nil, nil
	case codec == "json":
		return shown, nil
	case codec == "msgpack" && name == "value":
		return render.MsgpackValue(shown)
	}
	text := string(shown)
	if shown[0] == '"' && codec != "msgpack" {
		if err := json.Unmarshal(shown, &text); err != nil {
			return nil, err
		}
	}
	if isTextual(codec) {
		return append([]byte{}, text...), nil
	}
	data, err := render.Parse(codec, text)
	if err != nil {
		return nil, fmt.Errorf("%s %.80s does not fit codec %s; correct it, or give its bytes as %[1]sBase64", name, shown, codec)
	}
	return data, nil
}
