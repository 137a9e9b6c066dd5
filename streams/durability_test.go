package streams_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// counting counts the input by key, and writes every update to totals.
func counting() (*streams.Topology, streams.KTable[string, int64]) {
	topology := streams.New("app")
	counts := streams.From(topology, input).GroupByKey().Count("counts")
	counts.ToStream().To(totals)
	return topology, counts
}

// cycle returns n records that take three keys in turn, and what counting writes.
func cycle(n int) (records, updates string) {
	for i := range n {
		records += fmt.Sprintf("k%d=%d ", i%3, i)
		updates += fmt.Sprintf("k%d=%d ", i%3, i/3+1)
	}
	return records, strings.TrimSpace(updates)
}

func TestExactlyOnceAcrossRestarts(t *testing.T) {
	db := streambedtest.Open(t)
	topology, counts := counting()
	records, updates := cycle(600)
	messages := script(records)
	for i := range 20 {
		app := start(t, db, topology, &streams.Options{Tasks: 1 + i%3, MaxRoundRecords: 1 + i})
		send(t, db, input, messages[30*i:30*i+30]...)
		expect.OK(t, app.Close()) // wherever it has come to
		expect.Equal(t, int64(len(scan(t, db, totals))), committed(t, db, "app", "input"), "outputs")
	}
	expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "k0=200 k1=200 k2=200", "counts")
	expect.Equal(t, written(t, db, totals), updates, "updates")
}

func TestCrashAtEveryWrite(t *testing.T) {
	const n = 24
	disk := disktest.New()
	db := testdb.On(t, disk)
	topology, counts := counting()
	records, updates := cycle(n)
	feed(t, db, input, records)
	expect.OK(t, db.CreateTopic(t.Context(), totals.Name, totals.Config))

	var mu sync.Mutex
	var crashes []*disktest.Disk
	stop := disk.Before(func(op disktest.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op&disktest.Changes != 0 {
			seed := uint64(len(crashes))
			crashes = append(crashes, disk.Crash(seed, 0), disk.Crash(seed, 50), disk.Crash(seed, 100))
		}
		return nil
	})
	caughtUp(t, db, topology, &streams.Options{MaxRoundRecords: 4})
	stop()
	mu.Lock()
	defer mu.Unlock()

	offsets := map[int64]bool{}
	for _, crashed := range append(crashes, disk.Crash(0, 0)) {
		db := testdb.On(t, crashed)
		done := committed(t, db, "app", "input")
		offsets[done] = true
		_, sofar := cycle(int(done))
		expect.Equal(t, written(t, db, totals), sofar, "updates after the crash")
		expect.Equal(t, rows(t, caughtUp(t, db, topology, nil), counts), "k0=8 k1=8 k2=8", "counts")
		expect.Equal(t, written(t, db, totals), updates, "updates")
		expect.Equal(t, committed(t, db, "app", "input"), n, "offset")
		expect.OK(t, db.Close())
	}
	if !offsets[0] || !offsets[n] || len(offsets) <= n/4 {
		t.Errorf("the crashes missed a round: they left the offsets %v", offsets)
	}
}

// gate returns a step that holds each record until it is sent a signal, or closed.
func gate(in stream) (stream, chan struct{}) {
	pass := make(chan struct{})
	return in.Filter(func(_, _ string) bool { <-pass; return true }), pass
}

func TestNothingShowsBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		topology := streams.New("app")
		db := testdb.On(t, disk)
		in, pass := gate(streams.From(topology, input))
		counts := in.GroupByKey().Count("counts")
		counts.ToStream().To(totals)
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: 1})
		feed(t, db, input, "a=x")
		feed(t, db, input, "a=x a=x")
		pass <- struct{}{}
		synctest.Wait()

		hold := disk.HoldSyncs()
		defer hold.Release()
		close(pass)
		<-hold.Waiting()
		caught := make(chan error, 1)
		go func() { caught <- app.CatchUp(t.Context()) }()
		synctest.Wait()
		n, _, err := counts.Get(app, "a")
		expect.OK(t, err)
		expect.Equal(t, fmt.Sprintln(n, rows(t, app, counts), written(t, db, totals), len(caught)), "1 a=1 a=1 0\n", "Get, All, output and CatchUp")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		expect.Error(t, app.CatchUp(ctx), context.Canceled)

		hold.Release()
		expect.OK(t, <-caught)
		expect.Equal(t, rows(t, app, counts), "a=3", "counts")
	})
}

func TestDiskErrorStopsTheApplication(t *testing.T) {
	disk := disktest.New()
	topology := streams.New("app")
	db := testdb.On(t, disk)
	in, pass := gate(streams.From(topology, input))
	counts := in.GroupByKey().Count("counts")
	app := caughtUp(t, db, topology, nil)
	feed(t, db, input, "a=x a=x")
	disk.Inject(disktest.Fault{Ops: disktest.Sync, Suffix: disktest.WAL, Err: syscall.EIO})
	close(pass)
	expect.Error(t, app.CatchUp(t.Context()), syscall.EIO)
	_, _, err := counts.Get(app, "a")
	expect.Error(t, err, syscall.EIO)
	expect.Error(t, app.Close(), syscall.EIO)
	expect.Equal(t, rows(t, caughtUp(t, testdb.On(t, disk.Crash(0, 0)), topology, nil), counts), "a=2", "counts")
}

// twins reads the input as a table, whose updates go to lookup, and as a stream
// that passes a gate.
func twins() (*streams.Topology, chan struct{}) {
	topology := streams.New("app")
	table := streams.Table(topology, input)
	table.ToStream().To(lookup)
	in, pass := gate(streams.From(topology, input))
	streams.JoinTable(in, table, pair).To(output)
	return topology, pass
}

// checkTwins finishes the work on "a=1 a=2 a=3 a=4", in which each record meets its own row.
func checkTwins(t *testing.T, db *streambed.DB, topology *streams.Topology) {
	t.Helper()
	caughtUp(t, db, topology, nil)
	expect.Equal(t, written(t, db, lookup), "a=1 a=2 a=3 a=4", "the table's updates")
	expect.Equal(t, written(t, db, output), "a=1+1 a=2+2 a=3+3 a=4+4", "the stream")
	expect.Equal(t, committed(t, db, "app", "input"), 4, "offset")
}

func TestStreamAndTableOfOneTopicAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		topology, pass := twins()
		for _, m := range script("a=1 a=2 a=3 a=4") {
			send(t, db, input, m) // in commits of their own, since Close finishes the one that it is in
		}
		// closeAfter closes the application while it has its last record in hand.
		closeAfter := func(app *streams.App, release func()) {
			synctest.Wait()
			closed := make(chan error)
			go func() { closed <- app.Close() }()
			synctest.Wait()
			release()
			expect.OK(t, <-closed)
		}
		opts := &streams.Options{MaxRoundRecords: 1}
		closeAfter(start(t, db, topology, opts), func() { pass <- struct{}{} })
		expect.Equal(t, committed(t, db, "app", "input"), 1, "the group's offset")

		// The second round of this run is put together during the sync of the first.
		app := start(t, db, topology, opts)
		hold := disk.HoldSyncs()
		pass <- struct{}{}
		pass <- struct{}{}
		closeAfter(app, hold.Release)
		expect.Equal(t, committed(t, db, "app", "input"), 3, "the group's offset")
		close(pass)
		checkTwins(t, db, topology)
	})
}
