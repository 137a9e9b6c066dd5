package cleaner_test

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// FuzzProgress checks that no stored progress, however wrong, keeps the database from
// opening or costs a key its latest record.
func FuzzProgress(f *testing.F) {
	for _, progress := range [][5]int64{{}, {3, 2, 3, 3, 1}, {2, math.MaxInt64, 0, 1, math.MaxInt64}, {5, 0, 0, 0, 0}, {-1, 0, 0, 0, 0}} {
		stored, _ := binary.Append(nil, binary.BigEndian, progress)
		f.Add(stored)
	}
	longer, _ := binary.Append(nil, binary.BigEndian, [9]int64{3, 2, 3, 3, 1, 3, 4, 2, 1})
	f.Add(longer)
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		const keys = "abac"
		x := onDemand(t, log.Config{Compact: true})
		records := x.topic.NewAppend()
		for _, key := range []byte(keys) {
			records.Add(0, &log.Entry{Key: []byte{key}, Value: []byte("v")})
		}
		records.Seal()
		expect.OK(x, x.db.Store().Commit(t.Context(), records, store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(keyspace.Cleaner.Partition(x.topic.ID(), 0), stored)
		}}))
		x.crash()
		if dirty := x.db.Cleaner().Stats(x.topic).DirtyOffsets; dirty < 0 || dirty > 4 || len(stored) != 40 && len(stored) != 72 && dirty != 4 {
			t.Errorf("%d of 4 offsets are dirty", dirty)
		}
		expect.OK(x, x.db.Cleaner().Compact(t.Context(), x.topic))
		reader, err := x.topic.NewReader(0, 1)
		expect.OK(x, err)
		for offset := int64(1); offset < 4; offset++ {
			if r, err := reader.Next(4); r == nil || r.Offset != offset || r.Key[0] != keys[offset] {
				t.Fatalf("offset %d is now %+v: %v", offset, r, err)
			}
		}
		expect.OK(x, x.db.Verify(t.Context()))
	})
}
