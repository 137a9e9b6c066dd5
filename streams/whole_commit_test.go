package streams_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A transfers application keeps two tables, which each commit changes together. Every record
// waits at a gate.
type transfers struct {
	topology        *streams.Topology
	debits, credits streams.KTable[string, string]
	pass            chan struct{}
}

const recordsOfATransfer = 4

func newTransfers() transfers {
	a := transfers{topology: streams.New("app"), pass: make(chan struct{})}
	wait := func(_, _ string) bool {
		<-a.pass
		return true
	}
	a.debits = streams.From(a.topology, input).Filter(wait).ToTable("debits")
	a.credits = streams.From(a.topology, lookup).Filter(wait).ToTable("credits")
	return a
}

// writeTransfer sets two rows of each table to one value, in one commit.
func writeTransfer(t *testing.T, db *streambed.DB, value string) {
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(input.Append(tx, "a", value), lookup.Append(tx, "a", value), input.Append(tx, "b", value), lookup.Append(tx, "b", value))
	}))
}

// look begins a query, which may wait. The channel gets the values of all rows.
func (a transfers) look(app *streams.App) <-chan string {
	seen := make(chan string, 1)
	go func() {
		var values string
		err := app.View(func(v *streams.View) error {
			values = listed(a.debits.All(v)) + " " + listed(a.credits.All(v))
			return nil
		})
		if err != nil {
			values = err.Error()
		}
		seen <- strings.NewReplacer("a=", "", "b=", "", " ", "").Replace(values)
	}()
	synctest.Wait()
	return seen
}

func expectWholeTransfer(t *testing.T, seen <-chan string, when string) {
	t.Helper()
	if got := <-seen; !slices.Contains([]string{"", "1111", "2222", "3333"}, got) {
		t.Errorf("%s a view holds %q", when, got)
	}
}

func TestAViewHoldsWholeCommits(t *testing.T) {
	for bound := 1; bound <= recordsOfATransfer+1; bound++ {
		synctest.Test(t, func(t *testing.T) {
			db := streambedtest.Open(t)
			for _, value := range []string{"1", "2", "3"} {
				writeTransfer(t, db, value)
			}
			a := newTransfers()
			app := start(t, db, a.topology, &streams.Options{MaxRoundRecords: bound})
			var looks []<-chan string
			for range 3 * recordsOfATransfer {
				a.pass <- struct{}{}
				synctest.Wait()
				looks = append(looks, a.look(app))
			}
			for i, seen := range looks {
				expectWholeTransfer(t, seen, fmt.Sprintf("after %d records in rounds of %d", i+1, bound))
			}
			expect.Equal(t, <-a.look(app), "3333", "at the end")
		})
	}
}

func TestAViewHoldsWholeCommitsAfterAStopInsideOne(t *testing.T) {
	for _, how := range []string{"crash", "restart"} {
		for done := 1; done < 2*recordsOfATransfer; done++ {
			synctest.Test(t, func(t *testing.T) {
				when := fmt.Sprintf("after a %s at record %d", how, done)
				opts := &streams.Options{MaxRoundRecords: 1}
				disk := disktest.New()
				db := testdb.On(t, disk)
				for _, value := range []string{"1", "2", "3"} {
					writeTransfer(t, db, value)
				}
				a := newTransfers()
				app := start(t, db, a.topology, opts)
				for range done {
					a.pass <- struct{}{}
				}
				synctest.Wait()
				crashed := disk.Crash(1, 0)
				closed := make(chan error)
				go func() { closed <- app.Close() }()
				synctest.Wait()
				close(a.pass)
				expect.OK(t, <-closed)
				expectWholeTransfer(t, a.look(app), when+", while it is stopped,")
				if how == "crash" {
					db = testdb.On(t, crashed)
				}

				a = newTransfers()
				app = start(t, db, a.topology, opts)
				seen := a.look(app)
				close(a.pass)
				expectWholeTransfer(t, seen, when)
				expect.OK(t, app.CatchUp(t.Context()))
				expect.Equal(t, <-a.look(app), "3333", when, "and at the end")
			})
		}
	}
}

func TestWaitForARecordInsideACommitReadsTheWholeCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		a := newTransfers()
		app := start(t, db, a.topology, &streams.Options{MaxRoundRecords: 1})
		writeTransfer(t, db, "1")
		seen := make(chan string, 1)
		go func() {
			err := app.WaitFor(t.Context(), input.Name, streambed.Position{})
			seen <- fmt.Sprint(listed(a.debits.All(app)), " ", err)
		}()
		for range recordsOfATransfer {
			a.pass <- struct{}{}
			synctest.Wait()
		}
		expect.Equal(t, <-seen, "a=1 b=1 <nil>", "the rows after WaitFor")
	})
}

// Stop commits the input ahead of the failing record, so its rows can hold part of a commit until it runs again.
func TestAFailedApplicationShowsTheRecordsBeforeItsFailure(t *testing.T) {
	for _, bound := range []int{0, 1} {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		table := streams.TryMapValues(streams.From(topology, input), failOnBad).ToTable("rows")
		feed(t, db, input, "a=1 b=1")
		feed(t, db, input, "a=2 c=bad b=2")
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: bound})
		<-app.Done()
		expect.Equal(t, rows(t, app, table), "a=2 b=1", "the rows of the failed application")

		app = start(t, db, topology, &streams.Options{MaxRoundRecords: bound, OnFailure: streams.Skip})
		expect.Equal(t, rows(t, app, table), "a=2 b=2", "the first query after a restart")
	}
}
