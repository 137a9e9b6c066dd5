package streams_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// rejectKey fails on the records of one key.
func rejectKey(in stream, bad string) stream {
	return streams.TryMapValues(in, func(key, value string) (string, error) {
		if strings.HasPrefix(key, bad) {
			return "", errRejected
		}
		return value, nil
	})
}

func TestAFailingRecordIsSetAsideInEveryStep(t *testing.T) {
	for _, opts := range []streams.Options{
		{OnFailure: streams.Skip}, {OnFailure: streams.DeadLetter}, {OnFailure: streams.DeadLetter, MaxRoundRecords: 2, Tasks: 3},
	} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		in := streams.From(topology, input)
		before := in.GroupByKey().Count("before")
		latest := in.ToTable("latest")
		in.To(output)
		var called []string
		in.ForEach(func(_, value string) error {
			called = append(called, value)
			return nil
		})
		parts := streams.FlatMapValues(in, func(_, value string) []string { return strings.Split(value, ",") })
		passed := streams.TryMapValues(parts, failOnBad).GroupByKey().Count("passed")
		after := in.GroupByKey().Count("after")
		feed(t, db, input, "a=1 a=2,bad b=bad a=3 a=bad,bad")
		app := caughtUp(t, db, topology, &opts)
		for _, counts := range []streams.KTable[string, int64]{before, passed, after} {
			expect.Equal(t, rows(t, app, counts), "a=2", "the counts")
		}
		expect.Equal(t, rows(t, app, latest), "a=3", "the table")
		expect.Equal(t, written(t, db, output), "a=1 a=3", "the output")
		expect.Equal(t, strings.Join(called, " "), "1 2,bad bad 3 bad,bad", "the calls of a ForEach ahead of the failure")
		expect.Equal(t, statsOfStep(t, app, "try map").Failed, 3, "failures")
		if opts.OnFailure == streams.DeadLetter {
			expect.Equal(t, written(t, db, deadLetters), "a=2,bad b=bad a=bad,bad", "the dead letters")
		}
	}
}

func TestAFailingForEachSetsItsRecordAside(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	counts := in.GroupByKey().Count("counts")
	var called []string
	in.ForEach(func(key, value string) error {
		called = append(called, value)
		_, err := failOnBad(key, value)
		return err
	})
	feed(t, db, input, "a=1 a=bad a=2 a=bad a=3")
	app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip})
	expect.Equal(t, rows(t, app, counts), "a=3", "the counts")
	expect.Equal(t, strings.Join(called, " "), "1 bad 2 bad 3", "the calls")
}

func TestManyFailuresRepeatLittleWork(t *testing.T) {
	const records = 4000
	db := streambedtest.Open(t)
	topology := streams.New("app")
	var calls atomic.Int64
	in := streams.From(topology, input).Filter(func(_, _ string) bool { return calls.Add(1) > 0 })
	counts := in.GroupByKey().Count("counts")
	rejectKey(in, "bad").To(output)
	feed(t, db, input, strings.Repeat("good=x bad=x ", records/2))
	app := caughtUp(t, db, topology, &streams.Options{OnFailure: streams.Skip})
	expect.Equal(t, rows(t, app, counts), fmt.Sprint("good=", records/2), "the counts")
	if calls.Load() > 5*records {
		t.Errorf("the first step was called %d times for %d records", calls.Load(), records)
	}
}

func TestWhatFallsDueIsSetAsideByItself(t *testing.T) {
	for _, c := range []struct {
		name                   string
		topology               func(*scenarioRun) stream
		output, minute, letter string
	}{
		{"a final result", finalsOf(byMinute), "a[0,1)=1@0 c[0,1)=1@0 z[9,10)=1@9", "0", ""},
		{"a timer", silenceAlerts, "a=silent@5 c=silent@5 z=silent@14", "5", "bad"},
		{"a suppressed update", func(r *scenarioRun) stream {
			return r.from("left").ToTable("latest").Suppress("held", time.Minute).ToStream()
		}, "a=l@0 c=l@0 z=l@9", "0", "bad=l"},
		{"a sorted record", func(r *scenarioRun) stream {
			return streams.SortByTime(r.from("left"), "sorted", time.Minute)
		}, "a=l@0 c=l@0 z=l@9", "0", "bad=l"},
		{"an unmatched record", func(r *scenarioRun) stream {
			return followedBy(r, r.from("left"), "right", 0)
		}, "a=l+none@0 c=l+none@0 z=l+none@9", "0", "bad"},
		{"a record that waited for versions", versionedBy(time.Hour, streams.Grace(time.Minute)),
			"a=l+none@0 c=l+none@0 z=l+none@9", "0", "bad"},
	} {
		for _, mode := range []scenarioMode{playLive, playResumed, playReplayed} {
			t.Run(c.name+"/"+string(mode), func(t *testing.T) {
				r := newScenarioRun(t, scenario{
					opts:     streams.Options{OnFailure: streams.DeadLetter},
					topology: func(r *scenarioRun) stream { return rejectKey(c.topology(r), "bad") },
				}, mode)
				r.play("a@0 bad@0 c@0; z@9; advance 100; closed 1h; advance end")
				expect.Equal(t, listByMinute(r.output()), c.output, "the output")
				letters := scan(t, r.db, topic[[]byte, []byte](deadLetters.Name, 1))
				expect.Equal(t, len(letters), 1, "dead letters")
				expect.Equal(t, minuteName(letters[0].Time), c.minute, "the letter's time")
				letter := fmt.Sprintf("%s=%s", letters[0].Key, letters[0].Value)
				if !strings.Contains(letter, "bad") || !strings.HasPrefix(letter, c.letter) {
					t.Errorf("the dead letter is %q", letter)
				}
			})
		}
	}
}
