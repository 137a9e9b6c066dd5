package layout

import (
	"bytes"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// Package crashtest migrates a store of every kind. These are the mixtures that it lacks.
func TestKeysChangeTheirFormInsideWindowsAndReferences(t *testing.T) {
	window := func(key []byte) []byte { return AppendWindow(nil, key, 1, 2) }
	due := AppendInt(nil, 7)
	packed := map[Role]string{Keys: "msgpack"}
	for name, c := range map[string]struct {
		schema Schema
		entry  func(key []byte) []byte
	}{
		"only the foreign key differs": {
			Schema{Settings: Settings{Kind: KindForeignKeyJoin}, Codecs: map[Role]string{Keys: "int8", ForeignKeys: "msgpack"}, ForeignKeyWindows: 1},
			func(key []byte) []byte { return append(AppendKey([]byte{PartLeft}, window(key)), 0x81) },
		},
		"a join of windowed streams": {
			Schema{Settings: Settings{Kind: KindStreamJoin}, Codecs: packed, KeyWindows: 1},
			func(key []byte) []byte { return slices.Concat([]byte{PartExpiry}, due, []byte{1}, window(window(key))) },
		},
		"sessions of windows": {
			Schema{Settings: Settings{Kind: KindCount, Window: SessionWindows}, Codecs: packed, KeyWindows: 2},
			func(key []byte) []byte { return append([]byte{PartLeft}, window(key)...) },
		},
		"a part that format 1 lacks": {
			Schema{Settings: Settings{Kind: KindCount, Window: SessionWindows}, Codecs: packed, KeyWindows: 1},
			func([]byte) []byte { return []byte{PartRight, 9} },
		},
		"an entry that format 1 lacks": {
			Schema{Settings: Settings{Kind: KindStreamJoin}, Codecs: packed},
			func([]byte) []byte {
				return slices.Concat([]byte{PartExpiry}, due, []byte{NumberedEntry}, due, window([]byte{9}))
			},
		},
		"a kind that format 1 lacks": {
			Schema{Settings: Settings{Kind: KindSort}, Codecs: packed},
			func([]byte) []byte { return []byte{PartLeft, 9} },
		},
	} {
		old, now := c.entry([]byte("\x92\xa1a\x00")), c.entry([]byte("\xc0\xb0a\x00\x10\x01"))
		got, err := c.schema.KeyFromFormat1(old)
		expect.OK(t, err)
		expect.Equal(t, got, now, name)
		got, err = c.schema.KeyToFormat1(now)
		expect.OK(t, err)
		expect.Equal(t, got, old, name)
	}
}

func FuzzRekey(f *testing.F) {
	f.Add(AppendWindow([]byte{PartLeft}, []byte("\xa1a"), 1, 2), uint8(0))
	f.Add(append(AppendKey([]byte{PartLeft}, []byte(`"a"`)), 1), uint8(0))
	f.Add([]byte{PartExpiry, 1}, uint8(1))
	f.Fuzz(func(t *testing.T, key []byte, windows uint8) {
		for _, settings := range []Settings{
			{Kind: KindTable}, {Kind: KindVersioned}, {Kind: KindStreamJoin}, {Kind: KindForeignKeyJoin},
			{Kind: KindCount, Window: SlidingWindows}, {Kind: KindCount, Window: SessionWindows},
		} {
			s := Schema{Settings: settings, Codecs: map[Role]string{Keys: "msgpack", ForeignKeys: "json"}, KeyWindows: int(windows % 3)}
			_, _ = s.KeyToFormat1(key) // it may refuse the key, but not panic
			now, err := s.KeyFromFormat1(key)
			if err != nil {
				continue
			}
			if back, err := s.KeyToFormat1(now); err != nil || !bytes.Equal(back, key) {
				t.Errorf("%v: came back as %q: %v", s, back, err)
			}
		}
	})
}
