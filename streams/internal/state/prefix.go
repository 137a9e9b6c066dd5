package state

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/sortkey"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Prefixed returns the stored keys whose first fields are those of key. With no fields, it returns those
// whose text begins with key's.
func (k *Keys) Prefixed(key untyped.Ref, fields int) (layout.KeyRange, error) {
	if k.Inner != nil {
		return k.prefixedWindows(key, fields)
	}
	stored, err := k.Append([]byte{}, key)
	if err != nil {
		return layout.KeyRange{}, err
	}
	if fields == 0 {
		return k.prefixedText(stored)
	}
	var keys layout.KeyRange
	var ok bool
	switch k.Codec.Name {
	case "msgpack":
		keys.Lower, keys.Upper, ok = sortkey.MsgpackFields(stored, fields)
	case "json":
		keys.Lower, keys.Upper, ok = sortkey.JSONFields(stored, fields)
	}
	if !ok {
		return keys, fmt.Errorf("PrefixFields is %d, but codec %s does not write this %v as so many fields; give fewer", fields, k.Codec.Name, k.Type)
	}
	return keys, nil
}

func (k *Keys) prefixedText(stored []byte) (layout.KeyRange, error) {
	ok := true
	switch strings.TrimRight(k.Codec.Name, "0123456789") {
	case "msgpack", "json":
		stored, ok = sortkey.TextPrefix(stored)
	case "bool", "int", "uint", "float":
		ok = false
	}
	if !ok {
		return layout.KeyRange{}, fmt.Errorf("this %v is not text that others can begin with; set PrefixFields for a struct, or use From and Below", k.Type)
	}
	return layout.WithPrefix(stored), nil
}

func (k *Keys) prefixedWindows(window untyped.Ref, fields int) (layout.KeyRange, error) {
	if fields == 0 {
		inner, err := k.Inner.Prefixed(k.key.Of(window), 0)
		return inner.Entries(), err
	}
	bounds := []untyped.Field{k.start, k.end}
	if fields > 1+len(bounds) {
		return layout.KeyRange{}, errors.New("a window has only the fields Key, Start and End; give fewer PrefixFields")
	}
	inner, err := k.Inner.Append(nil, k.key.Of(window))
	prefix := layout.AppendKey(nil, inner)
	for _, bound := range bounds[:fields-1] {
		prefix = layout.AppendInt(prefix, untyped.As[time.Time](bound.Of(window)).UnixMilli())
	}
	return layout.WithPrefix(slices.Clip(prefix)), err
}
