package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// lowering is a codec that loses something.
type lowering struct{ codec.Codec[string] }

func (lowering) Name() string { return "lower" }

func (lowering) Append(dst []byte, v string) ([]byte, error) {
	return append(dst, strings.ToLower(v)...), nil
}

func TestAJoinMeetsTheStoredRowInAnyRound(t *testing.T) {
	for _, round := range []int{0, 1} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		table := streams.Table(topology, lookup, streams.ValueCodec[string](lowering{codec.String()}))
		streams.JoinTable(streams.From(topology, input), table, pair).To(output)
		feed(t, db, lookup, "a=ROW")
		feed(t, db, input, "a=x")
		caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: round})
		expect.Equal(t, scan(t, db, output)[0].Value, "x+row", "the result")
	}
}

func failOnBad(_, v string) (string, error) {
	if strings.HasPrefix(v, "bad") {
		return "", errors.New("a bad record")
	}
	return v, nil
}

func TestWhatIsCommittedBeforeAFailureIsWhatForEachSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		both := streams.From(topology, input).Merge(streams.From(topology, lookup))
		joined := streams.TryMapValues(both, failOnBad).GroupByKey().Reduce("joined", func(a, v string) string { return a + v }).ToStream()
		joined.To(output)
		gate := make(chan struct{})
		var seen, stored []string
		joined.ForEach(func(_, v string) error {
			<-gate
			seen = append(seen, v)
			return nil
		})
		app := start(t, db, topology, nil)
		// Each write is a cut of its own, and the last is the earlier in time.
		for _, write := range []func(){
			func() { feed(t, db, input, "z=0") },
			func() { feed(t, db, input, "k=A@10") },
			func() { feed(t, db, lookup, "k=B@5 k=bad@20") },
		} {
			synctest.Wait()
			write()
		}
		synctest.Wait()
		close(gate)
		<-app.Done()
		for _, r := range scan(t, db, output) {
			stored = append(stored, r.Value)
		}
		expect.Equal(t, seen, []string{"0", "A", "AB"}, "what ForEach saw")
		expect.Equal(t, stored, seen, "what was committed")
	})
}

func TestASkippedUpdateLeavesTheOldRowInATableAggregate(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	times := func(sign int64) func(_, v string, sum int64) int64 {
		return func(_, v string, sum int64) int64 {
			if v == "bad" {
				panic(v)
			}
			return sum + sign*int64(len(v))
		}
	}
	all := streams.GroupTableBy(streams.Table(topology, input), func(_, _ string) string { return "all" })
	streams.AggregateTable(all, "lengths", times(1), times(-1)).ToStream().To(totals)
	feed(t, db, input, "a=12345 a=bad a=1 a=12 a=-")
	caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip})
	var sums []int64
	for _, r := range scan(t, db, totals) {
		sums = append(sums, r.Value)
	}
	expect.Equal(t, sums, []int64{5, 1, 2, 0}, "the sums")
}

func TestADeadLetterThatIsTooLargeKeepsItsPosition(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	expect.OK(t, db.CreateTopic(t.Context(), "app-dead-letters", streambed.TopicConfig{MaxRecordBytes: 1000}))
	streams.TryMapValues(streams.From(topology, input), failOnBad).To(output)
	feed(t, db, input, "a=bad"+strings.Repeat("x", 1000)+" b=good")
	caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter})
	letter := scan(t, db, topic[string, string]("app-dead-letters", 1))[0]
	headers := fmt.Sprintf("%s", letter.Headers)
	if letter.Key != "a" || letter.Value != "" || !strings.Contains(headers, "streambed.offset 0") ||
		!strings.Contains(headers, "streambed.omitted") {
		t.Errorf("the letter is %+v", letter)
	}
	expect.Equal(t, len(scan(t, db, output)), 1, "outputs")
}

func TestAStoreThatGainsAnInputMustNotHaveMissedIt(t *testing.T) {
	counting := func(merged bool) *streams.Topology {
		topology := streams.New("app")
		in := streams.From(topology, input)
		other := streams.From(topology, lookup)
		other.To(output)
		if merged {
			in = in.Merge(other)
		}
		in.GroupByKey().Count("counts")
		return topology
	}
	db := streambedtest.Open(t)
	feed(t, db, lookup, "a=1")
	expect.OK(t, caughtUp(t, db, counting(false), nil).Close())
	_, err := streams.Start(t.Context(), db, counting(true), nil)
	expect.Error(t, err, streambed.ErrInvalid, "counts has missed input", "lookup")

	db = streambedtest.Open(t)
	feed(t, db, input, "a=1")
	expect.OK(t, caughtUp(t, db, counting(false), nil).Close())
	caughtUp(t, db, counting(true), nil) // it has read nothing from the other
}

func TestARebuildNeedsTheOffsets(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	counts := streams.From(topology, input).GroupByKey().Count("counts", streams.Changelog())
	changelog := streambed.Topic[string, int64]{Name: "app-counts-changelog", Config: streambed.TopicConfig{Compact: true}}
	feed(t, db, input, "a=1")
	send(t, db, changelog, streambed.Message[string, int64]{Key: "a", Value: 1})
	_, err := streams.Start(t.Context(), db, topology, nil)
	expect.Error(t, err, streambed.ErrInvalid, "no offsets in input")

	expect.OK(t, db.ResetGroup(t.Context(), "app", "input", streambed.Latest()))
	n, _, err := counts.Get(caughtUp(t, db, topology, nil), "a")
	expect.OK(t, err)
	expect.Equal(t, n, 1, "the count")
}

func TestWallTimersWaitForTheBacklog(t *testing.T) {
	clock := streambedtest.NewClock(time.Unix(1000, 0))
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topology := streams.New("app")
	silence := streams.NewTimers[string](topology, "silence", streams.WallTime)
	streams.Process(streams.From(topology, input), "watch",
		func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
			return silence.Set(c, r.Key, c.Now(streams.WallTime).Add(time.Minute))
		},
		streams.OnTimer(silence, func(c *streams.Context[string, string], key string, _ time.Time) error {
			c.Forward(key, "silent")
			return nil
		})).To(output)
	feed(t, db, input, "a=1 b=1 c=1")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	clock.Advance(2 * time.Minute)
	feed(t, db, input, "a=2 b=2")
	caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: 1})
	if alerts := scan(t, db, output); len(alerts) != 1 || alerts[0].Key != "c" {
		t.Errorf("the alerts are %+v, want one for c", alerts)
	}
}

func TestAClosedWindowHasNoSecondFinalResultAfterARestart(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	counts := streams.Window(streams.From(topology, input).GroupByKey(), streams.Tumbling(10*time.Millisecond, 0)).Count("counts")
	streams.Map(counts.Final(), func(w streams.Windowed[string], n int64) (string, string) {
		return w.Key, fmt.Sprint(w.Start.UnixMilli(), ":", n)
	}).To(output)
	feed(t, db, input, "a=x@1 a=x@15")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	feed(t, db, input, "a=late@2 a=x@25")
	caughtUp(t, db, topology, nil)
	var finals []string
	for _, r := range scan(t, db, output) {
		finals = append(finals, r.Value)
	}
	expect.Equal(t, finals, []string{"0:1", "10:1"}, "the final results")
}
