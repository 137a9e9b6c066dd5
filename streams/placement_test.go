package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestNoKindOfJoinDependsOnWhereKeysWerePlaced(t *testing.T) {
	type stream = streams.KStream[string, string]
	byLastByte := func(key []byte, n int) int { return int(key[len(key)-1]) % n }
	var records string
	want := map[string]string{}
	for i := range 100 {
		records += fmt.Sprintf("k%d=%d ", i, i)
		want[fmt.Sprint("k", i)] = fmt.Sprint(i, "+", i)
	}
	for _, partitions := range []int{3, 5} {
		left := topic[string, string]("left", 5)
		right := topic[string, string]("right", partitions)
		right.Partitioner = byLastByte
		for name, join := range map[string]func(*streams.Topology) stream{
			"streams": func(t *streams.Topology) stream {
				return streams.JoinStreams(streams.From(t, left), streams.From(t, right), "join", streams.Within(time.Second, time.Second, 0), pair)
			},
			"tables": func(t *streams.Topology) stream {
				return streams.JoinTables(streams.Table(t, left), streams.Table(t, right), "join", pair).ToStream()
			},
			"foreign key": func(t *streams.Topology) stream {
				foreign := func(_, value string) (string, bool) { return "k" + value, true }
				return streams.JoinForeignKey(streams.Table(t, left), streams.Table(t, right), "join", foreign, pair).ToStream()
			},
		} {
			db := streambedtest.Open(t)
			topology := streams.New("app")
			join(topology).To(output)
			feed(t, db, right, records)
			feed(t, db, left, records)
			caughtUp(t, db, topology, &streams.Options{Tasks: 4})
			got := map[string]string{}
			for _, r := range scan(t, db, output) {
				got[r.Key] += r.Value
			}
			expect.Equal(t, got, want, fmt.Sprintf("a join of %s, 5 partitions with %d", name, partitions))
		}
	}
}
