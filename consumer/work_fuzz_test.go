package consumer_test

import (
	"encoding/binary"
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
			e := access.Engine(db)
			topic, err := e.Log().Topic("events")
			expect.OK(t, err)
			key := binary.BigEndian.AppendUint64(append(group.WorkPrefix(topic.ID(), 0, "g"), part), 0)
			expect.OK(t, e.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, value) }}))

			w := startWork(t, db, serial(), nil)
			if len(w.ended) > 0 {
				expect.Error(t, <-w.ended, streambed.ErrCorrupt, "ResetGroup")
				expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.Earliest()))
				startWork(t, db, serial(), nil)
			}
			expect.Equal(t, describe(t, db).Work.Retrying+int64(len(recordsOf(t, db, results))), 1)
		})
	})
}
