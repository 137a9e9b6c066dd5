package streams_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestCloseDoesNotWaitForTheBacklogOfASlowForEach(t *testing.T) {
	const records = 4000
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		calls := 0
		pause := time.Second
		streams.From(topology, input).ForEach(func(_, _ string) error {
			calls++
			<-time.After(pause)
			return nil
		})
		feed(t, db, input, strings.Repeat("a=x ", records))
		app := start(t, db, topology, nil)
		<-time.After(9500 * time.Millisecond)
		expect.OK(t, app.Close())
		expect.Equal(t, calls, 10, "calls until Close returned")

		pause = 0
		caughtUp(t, db, topology, nil)
		expect.Equal(t, calls, records, "calls in all")
	})
}

func TestDoLearnsThatTheApplicationIsClosing(t *testing.T) {
	for _, policy := range []streams.OnFailure{streams.Stop, streams.Skip} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		var done []string
		stuck := make(chan struct{})
		hangs := "2"
		streams.Do(streams.From(topology, input), func(ctx context.Context, _, value string) error {
			if value == hangs {
				close(stuck)
				<-ctx.Done()
				return ctx.Err()
			}
			done = append(done, value)
			return ctx.Err()
		})
		feed(t, db, input, "a=1 a=- a=2 a=3")
		opts := &streams.Options{OnFailure: policy}
		app := start(t, db, topology, opts)
		<-stuck
		expect.OK(t, app.Close())

		hangs = ""
		caughtUp(t, db, topology, opts)
		expect.Equal(t, strings.Join(done, " "), "1 2 3", "the calls that succeeded")
	}
}

func TestClosingTheDatabaseEndsTheContextOfDo(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	stuck := make(chan struct{})
	streams.Do(streams.From(topology, input), func(ctx context.Context, _, _ string) error {
		close(stuck)
		<-ctx.Done()
		return ctx.Err()
	})
	feed(t, db, input, "a=1")
	app := start(t, db, topology, nil)
	<-stuck
	expect.OK(t, db.Close())
	expect.Error(t, app.Err(), streambed.ErrClosed)
}

func TestAnErrorOfDoIsAFailure(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	// An error of this kind is no sign of closing while the application runs.
	streams.Do(streams.From(topology, input), func(context.Context, string, string) error { return context.Canceled })
	feed(t, db, input, "a=1")
	err := start(t, db, topology, nil).CatchUp(t.Context())
	expect.Error(t, err, context.Canceled)
	_, isFailure := errors.AsType[*streams.StepError](err)
	expect.Equal(t, isFailure, true, "a StepError")
}

func TestAStoppedApplicationCanBeQueried(t *testing.T) {
	for _, last := range []string{"b=closed", "b=bad"} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		counts := streams.TryMapValues(streams.From(topology, input), failOnBad).GroupByKey().Count("counts")
		feed(t, db, input, "a=1 a=2")
		app := caughtUp(t, db, topology, nil)
		if last == "b=closed" {
			expect.OK(t, app.Close())
		}
		feed(t, db, input, last)
		<-app.Done()
		n, _, err := counts.Get(app, "a")
		expect.OK(t, err)
		expect.Equal(t, n, 2, "the row")
		expect.OK(t, app.View(func(v *streams.View) error {
			expect.Equal(t, rows(t, v, counts), "a=2", "the rows")
			return nil
		}))

		expect.OK(t, db.Close())
		_, _, err = counts.Get(app, "a")
		expect.Error(t, err, streambed.ErrClosed)
	}
}
