package erasure

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/render"
)

// A key is the erased key as some topic or store has it. As long as that is in the codec that it was
// read with, its bytes are known. In another codec, or as a part of a streams.Windowed, it is known by
// the strings and numbers that it consists of.
type key struct {
	codec string
	// encoded is nil if the bytes are not known.
	encoded []byte
	// value is what valueOf returns for it. It is set if encoded is not.
	value any
	// windows is how many the codec has written around it.
	windows int
}

// maxWindows ends the way through applications that window each other's output in a circle.
const maxWindows = 8

// as returns the key once it has been read with one codec, and written with another inside some more windows.
// It reports whether the key can still be recognized.
func (k key) as(readWith, writtenWith string, windows int) (_ key, ok bool) {
	if k.encoded != nil && windows == 0 && (readWith == writtenWith || isRaw(readWith) && isRaw(writtenWith)) {
		return key{codec: writtenWith, encoded: k.encoded}, true
	}
	next := key{codec: writtenWith, value: k.value, windows: k.windows + windows}
	if k.encoded != nil {
		next.value = valueOf(readWith, k.encoded)
	} else if isRaw(readWith) && isRaw(writtenWith) && windows == 0 {
		next.codec = k.codec // the bytes have been passed on as they were
	}
	return next, next.value != nil && render.Knows(next.codec) && next.windows >= 0 && next.windows <= maxWindows
}

func isRaw(codec string) bool { return codec == "string" || codec == "bytes" }

// matches reports whether what the codec has written is the key.
func (k key) matches(encoded []byte) bool {
	if k.encoded != nil {
		return bytes.Equal(encoded, k.encoded)
	}
	value := valueOf(k.codec, encoded)
	for range k.windows {
		const windowedFields = 3 // the key, the start and the end
		fields, _ := value.([]any)
		if len(fields) != windowedFields {
			return false
		}
		value = fields[0]
	}
	return sameValue(value, k.value)
}

func (k key) String() string {
	return fmt.Sprintf("%s %x %#v %d", k.codec, k.encoded, k.value, k.windows)
}

// valueOf returns a key as a string, a json.Number, a bool, or a []any with the fields of a
// struct in their order. It returns nil if the codec's format is unknown.
func valueOf(codec string, encoded []byte) any {
	if !render.Knows(codec) {
		return nil
	}
	if codec == "bytes" {
		codec = "binary" // or some would be shown as text
	}
	text := render.Show(codec, encoded).AppendJSON(nil)
	if !json.Valid(text) { // as when it is nested too deep
		return nil
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return nextValue(d)
}

// nextValue evens out the ways in which the codecs write bytes, whole numbers and structs.
func nextValue(d *json.Decoder) any {
	token, _ := d.Token() // the text is valid
	switch token := token.(type) {
	case string:
		return strings.TrimPrefix(token, "base64:")
	case json.Number:
		return json.Number(strings.TrimSuffix(string(token), ".0"))
	case json.Delim:
		fields := []any{}
		for d.More() {
			if token == '{' {
				_, _ = d.Token() // the field's name
			}
			fields = append(fields, nextValue(d))
		}
		_, _ = d.Token()
		return fields
	}
	return token
}

func sameValue(a, b any) bool {
	aFields, aIsStruct := a.([]any)
	bFields, bIsStruct := b.([]any)
	if aIsStruct || bIsStruct {
		return aIsStruct == bIsStruct && slices.EqualFunc(aFields, bFields, sameValue)
	}
	return a == b
}

// A finder tells which entries of a store belong to the key.
type finder struct {
	storeTarget
	order layout.Order
	// stored is the key's form in the store, or nil if that is not known.
	stored []byte
}

func newFinder(target storeTarget, s layout.Store) *finder {
	if target.side == layout.ForeignSide {
		s.Codecs = map[layout.Role]string{layout.Keys: s.Codecs[layout.ForeignKeys]}
	}
	f := &finder{storeTarget: target, order: s.KeyOrder()}
	if target.key.encoded != nil {
		f.stored, _ = f.order.Append([]byte{}, target.key.encoded) // any bytes have a stored form
	}
	return f
}

// within returns a range that has all the key's entries of a part.
func (f *finder) within(part layout.PartReader) layout.KeyRange {
	if f.stored == nil {
		return layout.KeyRange{}
	}
	return part.Range(f.stored)
}

// owns reports whether an entry belongs to the key. One that is malformed belongs to none.
func (f *finder) owns(part layout.PartReader, entry, value []byte) bool {
	stored, side, err := part.Key(entry, value)
	return err == nil && stored != nil && (side == layout.BothSides || side == f.side) && f.matches(stored)
}

// matches is given a stored key without its windows.
func (f *finder) matches(stored []byte) bool {
	if f.stored != nil {
		return bytes.Equal(stored, f.stored)
	}
	encoded, err := f.order.Undo(stored)
	return err == nil && f.key.matches(encoded)
}
