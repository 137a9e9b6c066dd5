package streambedtest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// finalCounts writes each key's count for a minute, as the key "a:2", when that minute is over.
func finalCounts(opts ...streams.Option) *streams.Topology {
	topology := streams.New("counts")
	counts := streams.Window(streams.From(topology, input, opts...).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts")
	streams.Map(counts.Final(), func(w streams.Windowed[string], n int64) (string, string) {
		return fmt.Sprint(w.Key, ":", n), ""
	}).To(output)
	return topology
}

func sendAt(d *streambedtest.Driver, key string, to int, at time.Time) {
	streambedtest.SendBatch(d, input, message{Key: key, To: partition.At(to), Time: at})
}

func TestALaterRecordClosesTheWindowsOfEveryPartition(t *testing.T) {
	for _, year := range []int{1990, 2000, 2031, 2500} {
		d := streambedtest.Start(t, finalCounts(), nil)
		began := d.Now()
		first := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		sendAt(d, "a", 0, first)
		sendAt(d, "b", 1, first.Add(59*time.Second))
		wantNew(t, d, output, "")
		sendAt(d, "a", 0, first.Add(time.Minute))
		wantNew(t, d, output, "a:1 b:1")

		want := first.Add(time.Minute)
		if year < began.Year() {
			want = began
		}
		expect.Equal(t, d.Now(), want, "the clock")
	}
}

func TestTheClockMovesToAnEventTime(t *testing.T) {
	inValue := streams.EventTime(func(_, value string) time.Time {
		at, err := time.Parse(time.DateTime, value)
		if err != nil {
			panic(err)
		}
		return at
	})
	d := streambedtest.Start(t, finalCounts(inValue), &streambedtest.DriverOptions{Streams: streams.Options{OnFailure: streams.Skip}})
	streambedtest.Send(d, input, "a", "2031-05-01 09:00:10")
	streambedtest.Send(d, input, "a", "no time")
	streambedtest.Delete(d, input, "a")
	streambedtest.Send(d, input, "a", "2031-05-01 09:00:20")
	wantNew(t, d, output, "")
	streambedtest.SendBatch(d, input, message{NoKey: true, Value: "2031-05-01 09:00:30"}, message{Key: "b", Value: "2031-05-01 09:01:00"})
	wantNew(t, d, output, "a:2")
	expect.Equal(t, d.Now().Format(time.DateTime), "2031-05-01 09:01:00", "the clock")
}

func TestAMessageWithoutATimeIsStampedBeforeTheClockMoves(t *testing.T) {
	d := streambedtest.Start(t, finalCounts(), nil)
	messages := []message{{Key: "a"}, {Key: "b", Time: d.Now().Add(time.Hour)}}
	streambedtest.SendBatch(d, input, messages...)
	wantNew(t, d, output, "a:1")
	expect.Equal(t, messages[0].Time, time.Time{}, "the caller's message")
}

func TestAdvanceToClosesTheLastWindows(t *testing.T) {
	d := streambedtest.Start(t, finalCounts(), nil)
	began := d.Now()
	streambedtest.Send(d, input, "a", "")
	d.AdvanceTo(began.Add(59 * time.Second))
	wantNew(t, d, output, "")
	d.AdvanceTo(began.Add(time.Minute))
	wantNew(t, d, output, "a:1")

	streambedtest.Send(d, input, "b", "") // it is not late, since the clock has come along
	d.Advance(time.Hour)
	wantNew(t, d, output, "")
	d.AdvanceTo(began.Add(2 * time.Minute))
	wantNew(t, d, output, "b:1")
	expect.Equal(t, d.Now(), began.Add(61*time.Minute), "the clock")
}

func TestWithIdleAfterPartitionsThatLagAreWaitedFor(t *testing.T) {
	d := streambedtest.Start(t, finalCounts(), &streambedtest.DriverOptions{Streams: streams.Options{IdleAfter: time.Minute}})
	past := d.Now().Add(-time.Hour)
	sendAt(d, "a", 0, past.Add(10*time.Minute))
	sendAt(d, "b", 1, past)
	d.Advance(59 * time.Second)
	wantNew(t, d, output, "")
	d.Advance(time.Second)
	wantNew(t, d, output, "b:1")
}

func TestPartitionsOfOneBatchMayLag(t *testing.T) {
	d := streambedtest.Start(t, finalCounts(), nil)
	streambedtest.SendBatch(d, input,
		message{Key: "a", To: partition.At(0), Time: d.Now().Add(time.Hour)}, message{Key: "b", To: partition.At(1), Time: d.Now()})
	wantNew(t, d, output, "b:1")
}
