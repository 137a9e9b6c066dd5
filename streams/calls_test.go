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
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestCloseLetsTheCallsOfACommittedRoundFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		var done []string
		began := make(chan struct{})
		streams.Do(streams.From(topology, input), func(ctx context.Context, _, value string) error {
			if value == "1" {
				close(began)
			}
			takes := time.Millisecond
			if value == "stuck" {
				takes = time.Hour
			}
			select {
			case <-time.After(takes):
				done = append(done, value)
			case <-ctx.Done():
			}
			return ctx.Err()
		}, streams.AtMostOnce())
		feed(t, db, input, "a=1 a=2 a=3 a=stuck")
		app := start(t, db, topology, nil)
		<-began
		expect.OK(t, app.Close())
		expect.Equal(t, strings.Join(done, " "), "1 2 3", "the calls that succeeded")
	})
}

func TestAFunctionMayUseItsBufferAgainAfterEmitting(t *testing.T) {
	db := streambedtest.Open(t)
	topology := streams.New("app")
	letters := streams.FlatMap(streams.From(topology, input), func(_, word string, emit func([]byte, []byte)) {
		buffer := make([]byte, 1)
		for i := range word {
			buffer[0] = word[i]
			emit(buffer, buffer)
		}
	})
	var called, coalesced []byte
	letters.ForEach(func(key, value []byte) error {
		called = append(called, key[0], value[0])
		return nil
	}, streams.AtMostOnce())
	letters.ToTable("letters").Coalesce().ToStream().Peek(func(key, value []byte) { coalesced = append(coalesced, key[0], value[0]) })
	feed(t, db, input, "a=xyz")
	caughtUp(t, db, topology, nil)
	expect.Equal(t, string(called), "xxyyzz", "the calls after the commit")
	expect.Equal(t, string(coalesced), "xxyyzz", "the coalesced updates")
}

func TestACallAfterTheRoundCanEraseInsideACommitOfTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		in := streams.From(topology, input)
		counts := in.GroupByKey().Count("counts")
		erased, proceed := make(chan error), make(chan struct{})
		streams.Do(in, func(ctx context.Context, key, value string) error {
			if value == "erase" {
				ctx, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				erased <- lookup.Erase(ctx, db, key)
				<-proceed
			}
			return nil
		}, streams.AtMostOnce())
		feed(t, db, lookup, "a=1")
		feed(t, db, input, "a=1 a=2 a=erase b=1")
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: 1})
		err := <-erased
		expect.OK(t, access.Engine(db).Eraser().Await(t.Context())) // for which the application gives up its snapshot
		time.AfterFunc(time.Second, func() { close(proceed) })
		got := rows(t, app, counts)
		<-proceed
		expect.OK(t, err)
		expect.Equal(t, got, "a=3 b=1", "the rows of a query that began inside the commit")
	})
}

// resumedInsideACommit starts an application that has failed between the two records of a commit.
// Its call for the second record waits for a reply.
func resumedInsideACommit(t *testing.T) (*streams.App, streams.KTable[string, int64], chan<- error) {
	t.Helper()
	db := streambedtest.Open(t)
	topology := streams.New("app")
	in := streams.From(topology, input)
	counts := in.GroupByKey().Count("counts")
	replies := make(chan error, 2)
	in.ForEach(func(_, _ string) error { return <-replies })
	feed(t, db, input, "a=1 a=2")
	failure := errors.New("refused")
	replies <- nil
	replies <- failure
	expect.Error(t, start(t, db, topology, nil).CatchUp(t.Context()), failure)

	return start(t, db, topology, nil), counts, replies
}

func TestCloseEndsAQueryThatACallWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, counts, replies := resumedInsideACommit(t)
		go func() {
			_, _, err := counts.Get(app, "a")
			replies <- err
		}()
		synctest.Wait()
		expect.OK(t, app.Close())
	})
}

func TestAQueryThatACallWaitsForIsRefusedInsideACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, counts, replies := resumedInsideACommit(t)
		_, _, err := counts.Get(app, "a")
		expect.Error(t, err, streambed.ErrConflict, "own goroutine")
		replies <- nil
		expect.Equal(t, rows(t, app, counts), "a=2")
	})
}

func TestACallCanEraseWhileItsRoundReadsFromDisk(t *testing.T) {
	db, err := streambed.Open(t.TempDir(), nil)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, db.Close()) })
	topology := streams.New("app")
	in := streams.From(topology, input)
	counts := in.GroupByKey().Count("counts")
	streams.Do(in, func(ctx context.Context, key, value string) error {
		if value == "erase" {
			return input.Erase(ctx, db, key)
		}
		return nil
	})
	feed(t, db, input, "a=1 b=1")
	expect.OK(t, caughtUp(t, db, topology, nil).Close())
	expect.OK(t, input.Erase(t.Context(), db, "b")) // which flushes, so that the rows are in files

	feed(t, db, input, "a=erase")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	app := start(t, db, topology, nil)
	expect.OK(t, app.CatchUp(ctx))
	expect.Equal(t, rows(t, app, counts), "")
	expect.Equal(t, written(t, db, input), "")
}
