package consumer_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

// Whatever a record's entry or its block holds, a worker either refuses it as damaged or keeps the record.
func FuzzWorkEntry(f *testing.F) {
	for _, seed := range []string{"", "\x02\x00", "\x01\x00", "\x02", "\x02\x00\x00", "\x02\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		f.Add(byte('e'), []byte(seed))
	}
	f.Add(byte('b'), make([]byte, 64))
	f.Add(byte('b'), make([]byte, 63))
	f.Fuzz(func(t *testing.T, part byte, value []byte) {
		if part == 'b' && len(value) > 0 && value[0]&1 != 0 {
			t.Skip("that is a second entry for the record")
		}
		bubble(t, func(t *testing.T, db *streambed.DB) {
			enqueue(t, db, "a1")
			startWork(t, db, serial(), failing("a1", errDown)).stop()
			storeWork(t, db, binary.BigEndian.AppendUint64([]byte{part}, 0), value)
			damage := db.Verify(t.Context())

			w := startWork(t, db, serial(), nil)
			if len(w.ended) > 0 {
				expect.Error(t, <-w.ended, streambed.ErrCorrupt, "ResetGroup")
				expect.Error(t, damage, streambed.ErrCorrupt)
				expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.Earliest()))
				startWork(t, db, serial(), nil)
			}
			expect.Equal(t, describe(t, db).Work.Retrying+int64(len(recordsOf(t, db, results))), 1)
		})
	})
}

func TestVerifyFindsDamagedWork(t *testing.T) {
	offset := func(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }
	for name, damage := range map[string]struct{ key, value string }{
		"an entry":                    {"e" + offset(0), "\x02"},
		"an entry past the position":  {"e" + offset(2), ""},
		"a block":                     {"b" + offset(0), "short"},
		"a block out of place":        {"b" + offset(1), strings.Repeat("\x00", 64)},
		"a block past the position":   {"b" + offset(0), "\x04" + strings.Repeat("\x00", 63)},
		"two entries for one record":  {"b" + offset(0), "\x01" + strings.Repeat("\x00", 63)},
		"a position":                  {"p", "short"},
		"a position past the end":     {"p", offset(3)},
		"a mark of redriven letters":  {"r", offset(1 << 63)},
		"a part that is not known":    {"x", ""},
		"a key that ends with a name": {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				enqueue(t, db, "a1 b1")
				startWork(t, db, serial(), failing("a1", errDown)).stop()
				expect.OK(t, db.Verify(t.Context()))
				storeWork(t, db, []byte(damage.key), []byte(damage.value))
				expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, "events/0", "work group g", "ResetGroup")
				expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.Earliest()))
				expect.OK(t, db.Verify(t.Context()))
			})
		})
	}
}

// storeWork writes a key of group g in the first partition of events.
func storeWork(t *testing.T, db *streambed.DB, key, value []byte) {
	t.Helper()
	e := access.Engine(db)
	topic, err := e.Log().Topic("events")
	expect.OK(t, err)
	key = append(group.WorkPrefix(topic.ID(), 0, "g"), key...)
	expect.OK(t, e.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, value) }}))
}
