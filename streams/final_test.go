package streams_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

func TestNoKindOfWindowHasASecondFinalResultAfterACrash(t *testing.T) {
	const size = 10 * time.Millisecond
	type (
		grouped = streams.KGroupedStream[string, string]
		counted = streams.KTable[streams.Windowed[string], int64]
	)
	// With no retention the closed window's row is gone too, and only the clock remembers.
	windowed := func(windows streams.Windows) func(grouped) counted {
		return func(g grouped) counted { return streams.Window(g, windows).Count("counts", streams.RetainFor(0)) }
	}
	for want, count := range map[string]func(grouped) counted{
		"a[20,30)=1@21":               windowed(streams.Tumbling(size, 0)),
		"a[15,25)=1@21 a[20,30)=1@21": windowed(streams.Hopping(size, size/2, 0)),
		"a[11,21)=1@21":               windowed(streams.Sliding(size, 0)),
		"a[21,21)=1@21":               func(g grouped) counted { return streams.Sessions(g, size, 0).Count("counts", streams.RetainFor(0)) },
	} {
		disk := disktest.New()
		topology := streams.New("app")
		streams.Map(count(streams.From(topology, input).GroupByKey()).Final(), func(w streams.Windowed[string], n int64) (string, int64) {
			return windowName(w), n
		}).To(totals)
		db := testdb.On(t, disk)
		feed(t, db, input, "a=x@21 b=x@100")
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, totals), want, "before the crash")

		db = testdb.On(t, disk.Crash(0, 0))
		feed(t, db, input, "a=late@21 a=late@22 b=x@100")
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, totals), want, "after it")
	}
}
