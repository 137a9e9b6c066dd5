package streams_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var deadLetters = topic[string, string]("app-dead-letters", 1)

// rejecting copies the input to the output, and fails on the value "bad".
func rejecting() *streams.Topology {
	topology := streams.New("app")
	streams.TryMap(streams.From(topology, input), func(key, value string) (string, string, error) {
		if value == "bad" {
			return key, value, errRejected
		}
		return key, value, nil
	}).To(output)
	return topology
}

func headerOf(r textRecord, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

func TestStopAndThenSkip(t *testing.T) {
	db := streambedtest.Open(t)
	feed(t, db, input, "a=1 b=bad c=3")
	for range 2 {
		expect.Error(t, stoppedAt(t, db, start(t, db, rejecting(), nil), "try map", 1), errRejected)
		expect.Equal(t, written(t, db, output), "a=1", "output")
	}
	app := caughtUp(t, db, rejecting(), &streams.Options{OnFailure: streams.Skip})
	expect.Equal(t, written(t, db, output), "a=1 c=3", "output")
	expect.Equal(t, app.Stats().Steps[1].Failed, 1, "failures")
}

func TestDeadLettersShareTheirRoundsCommit(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	opts := &streams.Options{OnFailure: streams.DeadLetter, MaxRoundRecords: 1}
	feed(t, db, input, "a=1 b=bad@5 c=3 -=bad")
	crashes := make(chan *disktest.Disk, 100)
	stop := disk.Before(func(op disktest.Op, name string) error {
		if op == disktest.Sync && strings.HasSuffix(name, disktest.WAL) {
			crashes <- disk.Crash(1, 0)
		}
		return nil
	})
	expect.OK(t, caughtUp(t, db, rejecting(), opts).Close())
	stop()
	crashes <- disk.Crash(1, 0)
	for len(crashes) > 0 {
		db := testdb.On(t, <-crashes)
		caughtUp(t, db, rejecting(), opts)
		expect.Equal(t, written(t, db, output), "a=1 c=3", "output")
		expect.Equal(t, written(t, db, deadLetters), "b=bad@5 -=bad", "letters")
	}
	letter := scan(t, db, deadLetters)[0]
	for name, want := range map[string]string{"topic": "input", "partition": "0", "offset": "1", "error": "rejected"} {
		expect.Equal(t, headerOf(letter, "streambed."+name), want, name)
	}
}

func TestUndecodableRecordIsSetAsideAsStored(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.From(topology, topic[string, int64]("input", 1)).To(totals)
	raw := streambed.Topic[[]byte, []byte]{Name: "input"}
	send(t, db, raw, streambed.Message[[]byte, []byte]{Key: []byte("a"), Value: []byte("odd"), Time: time.UnixMilli(1)},
		streambed.Message[[]byte, []byte]{Key: []byte("b"), Value: []byte{7: 9}, Time: time.UnixMilli(2)})
	caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: "output"})
	expect.Equal(t, written(t, db, totals), "b=9@2", "decoded")
	expect.Equal(t, written(t, db, output), "a=odd@1", "letters")
}

func TestEffectsComeInOrderUpToAFailure(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	var calls, want []string
	peeked := streams.From(topology, input).Peek(func(_, value string) { calls = append(calls, "peek "+value) })
	peeked.ForEach(func(_, value string) error {
		calls = append(calls, "each "+value)
		if value == "40" {
			return errRejected
		}
		return nil
	})
	for i := range 41 {
		want = append(want, fmt.Sprint("peek ", i), fmt.Sprint("each ", i))
	}
	records, _ := cycle(60)
	feed(t, db, input, records)
	expect.Error(t, stoppedAt(t, db, start(t, db, topology, &streams.Options{Tasks: 4}), "for each", 40), errRejected)
	expect.Equal(t, calls, want, "calls")
}

func TestEffectsAcrossACrash(t *testing.T) {
	for _, c := range []struct {
		name      string
		opts      []streams.Option
		syncEvery time.Duration
		again     int
	}{
		{"at least once", nil, 0, 1},
		{"at most once", []streams.Option{streams.AtMostOnce()}, 0, 0},
		{"at most once, buffered", []streams.Option{streams.AtMostOnce()}, time.Hour, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			disk := disktest.New()
			topology := streams.New("app")
			var crashes []*disktest.Disk
			streams.From(topology, input).ForEach(func(_, _ string) error {
				crashes = append(crashes, disk.Crash(1, 0))
				return nil
			}, c.opts...)
			db := testdb.Open(t, store.Options{FS: disk, SyncEvery: c.syncEvery})
			feed(t, db, input, "a=1")
			expect.OK(t, db.Sync())
			caughtUp(t, db, topology, nil)
			expect.OK(t, db.Close())
			expect.Equal(t, len(crashes), 1, "calls")
			caughtUp(t, testdb.On(t, crashes[0]), topology, nil)
			expect.Equal(t, len(crashes)-1, c.again, "calls after the crash")
		})
	}
}

func TestFailingPunctuatorKeepsTheInputBeforeIt(t *testing.T) {
	db, clock := onManualClock(t, 1000)
	topology := streams.New("app")
	streams.Process(streams.From(topology, input), "p", func(c *textContext, r textRecord) error {
		clock.Advance(time.Second) // so that the punctuator is due in this round
		c.Forward(r.Key, r.Value)
		return nil
	}, streams.Punctuate(streams.WallTime, time.Second, func(c *textContext, now time.Time) error {
		return errors.Join(announce(c, now), errRejected)
	})).To(output)
	feed(t, db, input, "a=1")
	expect.Error(t, start(t, db, topology, nil).CatchUp(t.Context()), errRejected, "no record in hand")
	expect.Equal(t, written(t, db, output), "a=1", "output")
	expect.Equal(t, committed(t, db, "app", "input"), 1, "offset")
}

func TestToChosen(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.From(topology, input).ToChosen(func(m message) streambed.Topic[string, string] { return topic[string, string](m.Key, 1) })
	feed(t, db, input, "output=1 lookup=2 input=3 no/name=4 output=-")
	caughtUp(t, db, topology, &streams.Options{OnFailure: streams.DeadLetter})
	expect.Equal(t, written(t, db, output), "output=1 output=-", "output")
	expect.Equal(t, written(t, db, lookup), "lookup=2", "lookup")
	expect.Equal(t, written(t, db, deadLetters), "input=3 no/name=4", "letters")
}

func TestAChosenTopicCannotChangeASettingOfAnotherStep(t *testing.T) {
	type stream = streams.KStream[string, string]
	kept, brief := output, output
	kept.Config.RetainFor, brief.Config.RetainFor = streambed.Forever, time.Hour
	choose := func(in stream, to streambed.Topic[string, string]) {
		in.ToChosen(func(message) streambed.Topic[string, string] { return to })
	}
	for name, keep := range map[string]func(stream, streambed.Topic[string, string]){"To": stream.To, "ToChosen": choose} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		keep(streams.From(topology, input), kept)
		choose(streams.From(topology, lookup), brief)
		feed(t, db, input, "a=1")
		app := caughtUp(t, db, topology, nil)
		feed(t, db, lookup, "b=2")
		expect.Error(t, app.CatchUp(t.Context()), streambed.ErrInvalid, "RetainFor Forever and 1h0m0s")
		info, err := db.DescribeTopic(output.Name)
		expect.OK(t, err)
		expect.Equal(t, info.Config.RetainFor, streambed.Forever, "retention beside "+name)
	}
}

func TestRecordsShowPositionsAndTombstones(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.MapValues(streams.Records(streams.From(topology, input)), func(_ string, r textRecord) string {
		return fmt.Sprintf("%s/%d/%v/%d/%s", r.Topic, r.Offset, r.Tombstone, r.Time.UnixMilli(), r.Seq)
	}).To(output)
	feed(t, db, input, "a=1@4 b=-")
	caughtUp(t, db, topology, nil)
	fed, err := testdb.Collect(db.ReadAll(t.Context(), streambed.Seq{}, input.Name))
	expect.OK(t, err)
	want := fmt.Sprintf("a=input/0/false/4/%s@4 b=input/1/true/0/%s", fed[0].Seq, fed[1].Seq)
	expect.Equal(t, written(t, db, output), want, "output")
}
