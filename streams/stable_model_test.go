package streams_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streams"
)

// joinedAndCounted writes a join and final window counts to topics that begin with its name. If it is
// grown, it also has a table that sums up all input.
func joinedAndCounted(name string, grown bool) (_ *streams.Topology, sums streams.KTable[string, int64]) {
	topology := streams.New(name)
	in := streams.From(topology, input)
	joined := streams.JoinTable(in, streams.Table(topology, lookup), pair)
	joined.To(topic[string, string](name+"-joined", 1))
	counts := streams.Window(joined.Merge(streams.From(topology, lookup)).GroupByKey(), streams.Tumbling(2*time.Second, 0)).Count("counts")
	streams.SelectKey(counts.Final(), func(w streams.Windowed[string], _ int64) string { return windowName(w) }).
		To(topic[string, int64](name+"-counts", 1))
	if grown {
		sums = in.GroupByKey().Count("sums")
	}
	return topology, sums
}

// An application that runs beside transactions must give what one gives that reads the topics afterwards.
func TestTransactionsLeaveNoTraceInResults(t *testing.T) {
	for seed := range uint64(8) {
		inBubble(t, func(t *testing.T, db *streambed.DB) {
			random := rand.New(rand.NewPCG(seed, 0))
			opts := &streams.Options{IdleAfter: time.Second}
			topology, _ := joinedAndCounted("live", false)
			live := start(t, db, topology, opts)
			for step := range 60 {
				id := testdb.Transaction(random.IntN(3))
				switch n := random.IntN(20); {
				case n < 10:
					to := []streambed.Topic[string, string]{input, input, lookup}[random.IntN(3)]
					feedIn(t, db, id, to, fmt.Sprintf("k%d=%d@%d", random.IntN(2), step, time.Now().UnixMilli()-random.Int64N(1500)))
				case n < 12:
					expect.OK(t, id.Commit(db))
				case n < 14:
					expect.OK(t, id.Abort(db))
				case n < 15:
					expect.OK(t, live.Close())
					topology, _ = joinedAndCounted("live", step > 30)
					live = start(t, db, topology, opts)
				default:
					time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
				}
				synctest.Wait()
			}
			expect.OK(t, firstKafka.Commit(db))
			expect.OK(t, secondKafka.Abort(db))
			expect.OK(t, live.Close())
			topology, sums := joinedAndCounted("live", true)
			live = start(t, db, topology, opts)
			time.Sleep(time.Minute)
			expect.OK(t, live.CatchUp(t.Context()))

			results := func(name string, app *streams.App, sums streams.KTable[string, int64]) [3]string {
				return [3]string{
					written(t, db, topic[string, string](name+"-joined", 1)), written(t, db, topic[string, int64](name+"-counts", 1)), rows(t, app, sums),
				}
			}
			topology, laterSums := joinedAndCounted("later", true)
			expect.Equal(t, results("live", live, sums), results("later", caughtUp(t, db, topology, opts), laterSums), fmt.Sprint("seed ", seed))
		})
	}
}
