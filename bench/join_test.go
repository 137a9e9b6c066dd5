package bench_test

import (
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// BenchmarkHotKeyJoinMemory has one record meet a million stored partners of a kilobyte each, in a join without a bound on time.
func BenchmarkHotKeyJoinMemory(b *testing.B) {
	const valueBytes = 1024
	partners := sized(1_000_000)
	many := streambed.Topic[int64, string]{Name: "many"}
	copies := streambed.Topic[int64, string]{Name: "copies"}
	t := streams.New("hot")
	joined := streams.JoinStreams(streams.From(t, many), streams.From(t, numbers), "joined", streams.Unbounded(),
		func(_ int64, partner string, _ int64) string { return partner })
	joined.To(copies)
	counts := joined.GroupByKey().Count("counts")
	load := func(db *streambed.DB) {
		text := string(standard())
		fill(b, db, many, partners, func(i int64) streambed.Message[int64, string] {
			start := i * valueBytes % int64(len(text)-valueBytes)
			return streambed.Message[int64, string]{Value: text[start:][:valueBytes], Time: longAgo}
		})
		expect.OK(b, catchUp(b, db, t, nil).Close())
		fill(b, db, numbers, 1, func(int64) number { return number{Time: longAgo.Add(time.Hour)} })
	}
	staysSmall(b, t, load, func(_ *streambed.DB, app *streams.App) { expectRows(b, counts.All(app), 1, partners) })
}
