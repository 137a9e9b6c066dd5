package producer_test

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
)

func TestTheLastFiveBatchesAreResentAfterACrash(t *testing.T) {
	// The limits of 32 bits, and the largest number that a caller can choose.
	for _, last := range []int64{5, 1<<31 + 2, 1<<32 + 2, 1 << 62} {
		disk := disktest.New()
		db := testdb.Healthy(t, store.Options{FS: disk})
		p := newProducer(t, db, events(1), loader)
		var want []string
		for number := last - 4; number <= last; number++ {
			expect.OK(t, outcome(t, numbered(t, p, number, "a", "b")))
			want = append(want, "a", "b")
		}
		expect.OK(t, p.Close())
		p = newProducer(t, db, events(1), loader)
		expect.OK(t, outcome(t, enqueue(t, p, "past the last")))

		db = testdb.Healthy(t, store.Options{FS: disk.Crash(0, 0)})
		p = newProducer(t, db, events(1), loader)
		expect.Equal(t, sequence(t, p), last+1)
		for number := last - 4; number <= last; number++ {
			expect.Error(t, outcome(t, numbered(t, p, number, "a", "b")), producer.ErrDuplicate)
		}
		expect.OK(t, p.Close())
		position, err := newProducer(t, db, events(1), loader).Send(t.Context(), "k", "new")
		expect.OK(t, err)
		expect.Equal(t, position, at(0, 11))
		expect.Equal(t, values(t, db, 0), append(want, "past the last", "new"))
	}
}
