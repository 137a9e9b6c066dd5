package producer_test

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

// FuzzSequence checks that a producer can count on from any number that it accepts.
func FuzzSequence(f *testing.F) {
	for _, number := range []uint64{7, 1<<62 + 1, math.MaxInt64, math.MaxUint64} {
		f.Add(binary.BigEndian.AppendUint64(nil, number))
	}
	f.Add([]byte{})
	f.Add(binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, 7), 0, 0, 0, 0, 0, 0, 0, 2), 5))
	f.Fuzz(func(t *testing.T, stored []byte) {
		db := streambedtest.Open(t)
		e := access.Engine(db)
		expect.OK(t, db.CreateTopic(t.Context(), "events", streambed.TopicConfig{}))
		expect.OK(t, e.Store().Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			w.Set(append(keyspace.Sequences.Topic(e.Log().Topics()[0].ID()), "p"...), stored)
		}}))
		p, err := producer.New(db, events(1), &producer.Options{Name: "p"})
		if err != nil {
			expect.Error(t, err, streambed.ErrCorrupt, "producer p")
			return
		}
		_, err = p.Send(t.Context(), "k", "v")
		expect.OK(t, err)
		number, err := p.Sequence()
		expect.OK(t, err)
		expect.Equal(t, uint64(number), binary.BigEndian.Uint64(stored)+1)
		expect.Equal(t, number > 0, true)
	})
}
