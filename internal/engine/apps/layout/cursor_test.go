package layout

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

var (
	someScope  = Scope(WatchCursor, StorePrefix(1, 2), 0, OnlyKey([]byte("ada")))
	someCursor = Cursor{Seen: log.Seq{Commit: 300, Timeline: 1 << 55}, Epoch: 1 << 62, Change: 7, InRows: true, Key: []byte("a\x00\xff")}
)

func TestEveryDamageToACursorIsNoticed(t *testing.T) {
	text := someCursor.Text(someScope)
	refused := func(damaged string) {
		t.Helper()
		_, ok := ParseCursor(damaged, someScope)
		expect.Equal(t, ok, damaged == text, damaged)
	}
	for i := range len(text) {
		refused(text[:i])
		refused(text[:i] + text[i+1:])
		for c := range rune(128) {
			refused(text[:i] + string(c) + text[i+1:])
			refused(text[:i+1] + string(c) + text[i+1:])
		}
	}
}

func FuzzParseCursor(f *testing.F) {
	f.Add(someCursor.Text(someScope), int64(-1))
	f.Add((&Cursor{}).Text(someScope), int64(0))
	f.Add("", int64(1))
	f.Fuzz(func(t *testing.T, text string, number int64) {
		if c, ok := ParseCursor(text, someScope); ok {
			expect.Equal(t, c.Text(someScope), text)
		}
		c := Cursor{Seen: log.Seq{Commit: uint64(number), Timeline: uint64(^number)}, Epoch: -number, Change: number, InRows: true, Key: []byte("k" + text)}
		parsed, ok := ParseCursor(c.Text(someScope), someScope)
		expect.Equal(t, ok, true)
		expect.Equal(t, parsed, c)
		_, ok = ParseCursor(c.Text(someScope), Scope(WatchCursor, StorePrefix(1, 2), 0, OnlyKey([]byte("ada!"+text))))
		expect.Equal(t, ok, false, "in another scope")
	})
}
