package streams_test

import (
	"fmt"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestJoinGoesByCommitOrder(t *testing.T) {
	for _, round := range []int{0, 1, 2} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		streams.JoinTable(streams.From(topology, input), streams.Table(topology, lookup), pair).To(output)
		feed(t, db, input, "a=early@9")
		feed(t, db, lookup, "a=old@5000 b=only@5000 =empty@5000")
		feed(t, db, input, "a=1@1 c=2@2 a=-@3 -=3@4 =4@4 b=5@5")
		feed(t, db, lookup, "a=new b=-")
		feed(t, db, input, "a=6@6 b=7@7")
		feed(t, db, lookup, "a=unmet")
		caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: round})
		expect.Equal(t, written(t, db, output), "a=1+old@1 =4+empty@4 b=5+only@5 a=6+new@6", "output")
	}
}

func TestJoinNeedsNoCopartitioning(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	left := topic[string, string]("left", 5)
	right := topic[string, string]("right", 3)
	right.Partitioner = func(key []byte, n int) int { return int(key[len(key)-1]) % n }
	streams.JoinTable(streams.From(topology, left), streams.Table(topology, right), pair).To(output)
	var records string
	want := map[string]string{}
	got := map[string]string{}
	for i := range 100 {
		records += fmt.Sprintf("k%d=%d ", i, i)
		want[fmt.Sprint("k", i)] = fmt.Sprint(i, "+", i)
	}
	feed(t, db, right, records)
	feed(t, db, left, records)
	caughtUp(t, db, topology, &streams.Options{Tasks: 4})
	for _, r := range scan(t, db, output) {
		got[r.Key] += r.Value
	}
	expect.Equal(t, got, want, "matches")
}

func TestJoinWithATableOfTheSameRecords(t *testing.T) {
	type table = streams.KTable[string, string]
	same := func(_, v string) string { return v }
	for name, c := range map[string]struct {
		wire func(in stream) (stream, table)
		want string
	}{
		"the table first": {func(in stream) (stream, table) { return in, in.ToTable("t") }, "a=1+1 a=2+2"},
		"the stream first": {func(in stream) (stream, table) {
			return streams.MapValues(in, same), in.ToTable("t")
		}, "a=2+1"},
		"the table's own updates": {func(in stream) (stream, table) {
			latest := in.ToTable("t")
			return latest.ToStream(), latest
		}, "a=1+1 a=2+2"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, round := range []int{0, 1} {
				db := streambedtest.Open(t)
				topology := streams.New("app")
				records, latest := c.wire(streams.From(topology, input))
				streams.JoinTable(records, latest, pair).To(output)
				feed(t, db, input, "a=1 a=2")
				caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: round})
				expect.Equal(t, written(t, db, output), c.want, "output")
			}
		})
	}
}
