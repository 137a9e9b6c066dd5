package streams_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// stoppedAt checks that the application stops at an offset of the input, with all
// before it committed, and returns the error.
func stoppedAt(t *testing.T, db *streambed.DB, app *streams.App, step string, offset int64) error {
	t.Helper()
	err := app.CatchUp(t.Context())
	failure, ok := errors.AsType[*streams.StepError](err)
	if !ok || !strings.HasPrefix(failure.Step, step) {
		t.Fatalf("got %v, want a failure of the step %s", err, step)
	}
	expect.Equal(t, fmt.Sprintln(failure.Application, failure.Topic, failure.Position.Offset), fmt.Sprintln("app input", offset), "place")
	expect.Equal(t, committed(t, db, "app", "input"), offset, "offset")
	expect.Equal(t, app.Err(), err, "Err")
	return err
}

func TestPanicStopsAtItsRecord(t *testing.T) {
	errBoom := errors.New("boom")
	for _, opts := range []streams.Options{{Tasks: 1}, {Tasks: 4}, {Tasks: 2, MaxRoundRecords: 20}} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		in := streams.From(topology, input)
		counts := in.GroupByKey().Count("counts")
		counts.ToStream().To(totals)
		mended := false
		in.Filter(func(_, v string) bool {
			if !mended && (v == "150" || v == "170") {
				panic(errBoom)
			}
			return true
		})
		records, updates := cycle(300)
		feed(t, db, input, records)

		var app *streams.App
		for range 2 { // starting again meets the same record
			app = start(t, db, topology, &opts)
			expect.Error(t, stoppedAt(t, db, app, "filter (failure_test.go:", 150), errBoom, "at offset 150 of input/0")
			_, before := cycle(150)
			expect.Equal(t, written(t, db, totals), before, "updates")
		}
		expect.Equal(t, rows(t, app, counts), "k0=50 k1=50 k2=50", "the counts of the stopped application")
		expect.Error(t, app.Close(), errBoom)
		expect.OK(t, app.Close())

		mended = true
		expect.Equal(t, rows(t, caughtUp(t, db, topology, &opts), counts), "k0=100 k1=100 k2=100", "counts")
		expect.Equal(t, written(t, db, totals), updates, "updates")
	}
}

// The commit of the records before a failure comes just ahead of the failure
// itself, so many calls wait, for one to wake in between.
func TestCatchUpDoesNotPassAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		feed(t, db, input, "a=x a=")
		for i := range 20 {
			topology := streams.New(fmt.Sprint("app", i))
			in, pass := gate(streams.From(topology, input))
			in.Filter(func(_, v string) bool { return v[0] > 0 })
			app := start(t, db, topology, nil)
			results := make(chan error, 20)
			for range cap(results) {
				go func() { results <- app.CatchUp(t.Context()) }()
			}
			synctest.Wait()
			close(pass)
			for range cap(results) {
				err := <-results
				if _, ok := errors.AsType[*streams.StepError](err); !ok {
					t.Fatalf("got %v, want the failure", err)
				}
			}
		}
	})
}

func TestUndecodableRecord(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	streams.From(topology, topic[string, int64]("input", 1)).GroupByKey().Count("counts").ToStream().To(totals)
	for _, value := range [][]byte{{7: 1}, {7: 2}, []byte("short"), {7: 3}} {
		send(t, db, topic[string, []byte]("input", 1), streambed.Message[string, []byte]{Key: "a", Value: value, Time: time.UnixMilli(0)})
	}
	err := stoppedAt(t, db, start(t, db, topology, nil), "from input", 2)
	if bad, ok := errors.AsType[*streambed.DecodeError](err); !ok || string(bad.Value) != "short" {
		t.Errorf("the record is missing from %v", err)
	}
	expect.Equal(t, written(t, db, totals), "a=1 a=2", "updates")
}

func TestTimesFarAheadAndBefore1970AreCounted(t *testing.T) {
	for records, want := range map[string]string{
		"a=x a=x@7200000 a=x@1": "a[0,10)=1 a[7200000,7200010)=1@7200000 a[0,10)=2@1",
		"a=x@-1 a=x":            "a[-10,0)=1@-1 a[0,10)=1",
	} {
		db := streambedtest.Open(t, streambedtest.WithClock(streambedtest.NewClock(time.UnixMilli(0))))
		topology, _ := tumbling()
		feed(t, db, input, records)
		caughtUp(t, db, topology, nil)
		expect.Equal(t, written(t, db, totals), want, "updates")
	}
}

func TestRecordThatTheOutputRefuses(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	compacted := output
	compacted.Config.Compact = true
	streams.From(topology, input).To(compacted)
	feed(t, db, input, "a=x -=y b=z")
	expect.Error(t, stoppedAt(t, db, start(t, db, topology, nil), "to output", 1), streambed.ErrInvalid)
	expect.Equal(t, written(t, db, output), "a=x", "output")
}

func TestGoexitStopsTheApplication(t *testing.T) {
	for _, tasks := range []int{1, 3} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		streams.From(topology, input).Filter(func(_, _ string) bool { runtime.Goexit(); return true })
		records, _ := cycle(50)
		feed(t, db, input, records)
		err := start(t, db, topology, &streams.Options{Tasks: tasks}).CatchUp(t.Context())
		if err == nil || !strings.Contains(err.Error(), "ended its goroutine") {
			t.Errorf("with %d tasks: got %v", tasks, err)
		}
	}
}

func TestDeletedInputStopsTheApplication(t *testing.T) {
	db := streambedtest.Open(t)
	topology, _ := counting()
	app := caughtUp(t, db, topology, nil)
	expect.OK(t, db.DeleteTopic(t.Context(), "input"))
	<-app.Done()
	expect.Error(t, app.Close(), streambed.ErrNotFound, "input")
}
