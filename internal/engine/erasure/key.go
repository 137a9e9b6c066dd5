package erasure

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// A keySet is the erased keys as some topic or store has them. As long as that is in the codec that they were
// read with, their bytes are known. In another codec, or as a part of a streams.Windowed, each is known by
// the strings and numbers that it consists of.
type keySet struct {
	codec string
	// members has each key's number in the request: by its bytes if exact is set, and else by its fingerprint.
	members map[string]int
	exact   bool
	// windows is how many the codec has written around each.
	windows int
}

func newKeySet(codec string, keys [][]byte) keySet {
	k := keySet{codec: codec, members: map[string]int{}, exact: true}
	for number, key := range keys {
		k.members[string(key)] = number
	}
	return k
}

// maxWindows ends the way through applications that window each other's output in a circle.
const maxWindows = 8

// as returns the keys once they have been read with one codec, and written with another inside some more windows.
// It reports whether they can still be recognized.
func (k keySet) as(readWith, writtenWith string, windows int) (_ keySet, ok bool) {
	if k.exact && windows == 0 && (readWith == writtenWith || isRaw(readWith) && isRaw(writtenWith)) {
		return keySet{codec: writtenWith, members: k.members, exact: true}, true
	}
	next := keySet{codec: writtenWith, members: k.members, windows: k.windows + windows}
	if k.exact {
		next.members = map[string]int{}
		for encoded, number := range k.members {
			value := valueOf(readWith, []byte(encoded))
			if value == nil {
				return next, false
			}
			next.members[fingerprint(value)] = number
		}
	} else if isRaw(readWith) && isRaw(writtenWith) && windows == 0 {
		next.codec = k.codec // the bytes have been passed on as they were
	}
	return next, render.Knows(next.codec) && next.windows >= 0 && next.windows <= maxWindows
}

func isRaw(codec string) bool { return codec == "string" || codec == "bytes" }

// without leaves out the keys that have some numbers.
func (k keySet) without(numbers map[int]bool) keySet {
	k.members = maps.Clone(k.members)
	maps.DeleteFunc(k.members, func(_ string, number int) bool { return numbers[number] })
	return k
}

// encodings returns the keys' bytes, in order, or nil if they are not known.
func (k keySet) encodings() (all [][]byte) {
	if !k.exact {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(k.members)) {
		all = append(all, append([]byte{}, key...))
	}
	return all
}

// find returns the number of the key that the codec has written, if that is in the set.
func (k keySet) find(encoded []byte) (number int, ok bool) {
	if k.exact {
		number, ok = k.members[string(encoded)]
		return number, ok
	}
	value := valueOf(k.codec, encoded)
	for range k.windows {
		const windowedFields = 3 // the key, the start and the end
		fields, _ := value.([]any)
		if len(fields) != windowedFields {
			return 0, false
		}
		value = fields[0]
	}
	number, ok = k.members[fingerprint(value)]
	return number, ok
}

func (k keySet) matches(encoded []byte) bool {
	_, ok := k.find(encoded)
	return ok
}

// erasure picks the keys' records.
func (k keySet) erasure() topiclog.Erasure {
	return topiclog.Erasure{Keys: k.encodings(), Matches: func(r *log.Record) bool { return k.matches(r.Key) }}
}

func (k keySet) String() string {
	return fmt.Sprintf("%s %t %#v %d", k.codec, k.exact, k.members, k.windows)
}

// fingerprint is the same for two results of valueOf if they are equal.
func fingerprint(value any) string {
	text, _ := json.Marshal(value) // it has been read from JSON
	return string(text)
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

// A finder tells which entries of a store belong to the keys.
type finder struct {
	storeTarget
	order layout.Order
	// stored has the keys' forms in the store, in order. It is nil if those are not known.
	stored [][]byte
}

func newFinder(target storeTarget, s layout.Store) *finder {
	if target.side == layout.ForeignSide {
		s.Codecs = map[layout.Role]string{layout.Keys: s.Codecs[layout.ForeignKeys]}
	}
	f := &finder{storeTarget: target, order: s.KeyOrder()}
	for _, encoded := range target.keys.encodings() {
		stored, _ := f.order.Append([]byte{}, encoded) // any bytes have a stored form
		f.stored = append(f.stored, stored)
	}
	slices.SortFunc(f.stored, bytes.Compare)
	return f
}

// ranges returns the range of each stored key. It returns one of everything if those are not known, or if a key's is that.
func (f *finder) ranges(of func(stored []byte) layout.KeyRange) (all []layout.KeyRange) {
	for _, stored := range f.stored {
		r := of(stored)
		if r.Lower == nil && r.Upper == nil {
			break
		}
		all = append(all, r)
	}
	if all == nil {
		return []layout.KeyRange{{}}
	}
	return all
}

// owns reports whether an entry belongs to one of the keys. One that is malformed belongs to none.
func (f *finder) owns(part layout.PartReader, entry, value []byte) bool {
	stored, side, err := part.Key(entry, value)
	return err == nil && stored != nil && (side == layout.BothSides || side == f.side) && f.matches(stored)
}

// matches is given a stored key without its windows.
func (f *finder) matches(stored []byte) bool {
	if f.stored != nil {
		_, found := slices.BinarySearchFunc(f.stored, stored, bytes.Compare)
		return found
	}
	encoded, err := f.order.Undo(stored)
	return err == nil && f.keys.matches(encoded)
}
