package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

type (
	stringTopic   = streambed.Topic[string, string]
	stringMessage = streambed.Message[string, string]
	stringRecord  = streambed.Record[string, string]
)

var (
	ledger  = stringTopic{Name: "ledger", Config: streambed.TopicConfig{IndexKeys: true}}
	notices = stringTopic{Name: "notices", Config: streambed.TopicConfig{Partitions: 1}}
)

func appendToBoth(tx *streambed.Tx, value string) error {
	return errors.Join(ledger.Append(tx, "k", value), notices.Append(tx, "k", value))
}

func appendAt(ctx context.Context, db *streambed.DB, version streambed.Version, value string) error {
	return db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(ledger.Expect(tx, "k", version), appendToBoth(tx, value))
	})
}

// panicky is a codec with a bug.
type panicky struct{ codec.Codec[string] }

func (panicky) Name() string                          { return "string" }
func (panicky) Append([]byte, string) ([]byte, error) { panic("a bug in the codec") }

// panicOf calls f, and returns what it panicked with.
func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestAFailedUpdateWritesNothing(t *testing.T) {
	errOwn := errors.New("the caller changed its mind")
	small := stringTopic{Name: "small", Config: streambed.TopicConfig{MaxRecordBytes: 8}}
	type step struct {
		*streambed.Tx
		db     *streambed.DB
		cancel func()
	}
	// Apart from the first, these drop the error that must fail the Update.
	for name, c := range map[string]struct {
		spoil func(step) error
		want  error
	}{
		"own error":        {func(step) error { return errOwn }, errOwn},
		"large record":     {func(s step) error { _ = small.Append(s.Tx, "k", "far too long"); return nil }, streambed.ErrTooLarge},
		"bad topic":        {func(s step) error { _ = stringTopic{}.Append(s.Tx, "k", ""); return nil }, streambed.ErrInvalid},
		"no index":         {func(s step) error { _ = notices.Expect(s.Tx, "k", 0); return nil }, streambed.ErrInvalid},
		"negative version": {func(s step) error { _ = ledger.Expect(s.Tx, "k", -1); return nil }, streambed.ErrInvalid},
		"wrong version":    {func(s step) error { _ = ledger.Expect(s.Tx, "k", 1); return nil }, streambed.ErrConflict},
		"missing topic":    {func(s step) error { _ = stringTopic{Name: "x"}.Expect(s.Tx, "k", 0); return nil }, streambed.ErrNotFound},
		"cancelled":        {func(s step) error { s.cancel(); return nil }, context.Canceled},
		"topic deleted": {func(s step) error {
			return errors.Join(small.Append(s.Tx, "k", ""), s.db.DeleteTopic(t.Context(), "small"))
		}, streambed.ErrNotFound},
		"recovered panic": {func(s step) error {
			panicOf(func() { _ = stringTopic{Name: "x", Value: panicky{}}.Append(s.Tx, "k", "") })
			return nil
		}, streambed.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			db := streambedtest.Open(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var position *streambed.Position
			calls := 0
			err := db.Update(ctx, func(tx *streambed.Tx) (err error) {
				calls++
				position, err = ledger.Write(tx, stringMessage{Key: "k"})
				expect.OK(t, errors.Join(err, appendToBoth(tx, "before")))
				err = c.spoil(step{tx, db, cancel})
				_ = appendToBoth(tx, "after")
				return err
			})
			expect.Error(t, err, c.want)
			if calls != 1 || position.Offset != -1 {
				t.Errorf("after %d calls the position is %+v; want one call, and offset -1", calls, position)
			}
			expect.OK(t, appendAt(t.Context(), db, 0, "next"))
			testdb.ExpectValues(t, db, "ledger", "next")
			testdb.ExpectValues(t, db, "notices", "next")
		})
	}
}

func TestATransactionEndsWithItsUpdate(t *testing.T) {
	db := streambedtest.Open(t)
	var committed, abandoned *streambed.Tx
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { committed = tx; return appendToBoth(tx, "kept") }))
	got := panicOf(func() {
		_ = db.Update(t.Context(), func(tx *streambed.Tx) error {
			abandoned = tx
			expect.OK(t, appendToBoth(tx, "lost"))
			panic("oops")
		})
	})
	if got != "oops" {
		t.Errorf("Update passed on the panic %q", got)
	}
	for tx, want := range map[*streambed.Tx]error{
		committed: streambed.ErrClosed, abandoned: streambed.ErrClosed, nil: streambed.ErrInvalid, {}: streambed.ErrInvalid,
	} {
		_, err := ledger.Write(tx, stringMessage{})
		expect.Error(t, err, want)
		expect.Error(t, ledger.Append(tx, "k", "late"), want)
		expect.Error(t, ledger.Expect(tx, "k", 1), want)
	}
	testdb.ExpectValues(t, db, "ledger", "kept")
}

func TestUpdateRefusesBeforeItCallsItsFunction(t *testing.T) {
	db := streambedtest.Open(t)
	build := func(*streambed.Tx) error { return errors.New("the function was called") }
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Error(t, db.Update(ctx, build), context.Canceled)
	expect.Error(t, db.Update(t.Context(), nil), streambed.ErrInvalid)
	expect.Error(t, (*streambed.DB)(nil).Update(t.Context(), build), streambed.ErrInvalid)
	expect.OK(t, db.Close())
	expect.Error(t, db.Update(t.Context(), build), streambed.ErrClosed)
}

func TestATransactionIsLimitedInSize(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes 256 MiB")
	}
	db := streambedtest.Open(t)
	big := testdb.RawTopic{Name: "big"}
	mebibyte := make([]byte, 1<<20)
	taken := 0
	err := db.Update(t.Context(), func(tx *streambed.Tx) error {
		for taken < 300 && big.Append(tx, nil, mebibyte) == nil {
			taken++
		}
		return nil
	})
	expect.Error(t, err, streambed.ErrTooLarge, "split")
	if taken != 255 {
		t.Errorf("the transaction took %d records of 1 MiB", taken)
	}
	testdb.ExpectValues(t, db, "big", "")
}

func TestWriteGivesEachRecordsPosition(t *testing.T) {
	db := streambedtest.Open(t)
	topic := stringTopic{Name: "wide", Config: streambed.TopicConfig{Partitions: 3}}
	testdb.Write(t, db, topic, stringMessage{To: partition.At(1)})
	// Each partition takes several batches, from goroutines that share the Tx.
	positions := make([]*streambed.Position, 300)
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		var writers sync.WaitGroup
		for i := range positions {
			writers.Go(func() {
				positions[i], _ = topic.Write(tx, stringMessage{Key: strconv.Itoa(i), Value: strings.Repeat("x", 2000)})
			})
		}
		writers.Wait()
		if positions[0].Offset != -1 {
			t.Errorf("before the commit the position is %+v", positions[0])
		}
		return nil
	}))
	found := map[streambed.Position]string{}
	for p := range 3 {
		for r, err := range topic.Scan(t.Context(), db, streambed.Position{Partition: p}) {
			expect.OK(t, err)
			found[r.Position] = r.Key
		}
	}
	for i, position := range positions {
		if found[*position] != strconv.Itoa(i) {
			t.Fatalf("record %d was given %+v, which holds %q", i, position, found[*position])
		}
	}
}

func TestACrashKeepsOrLosesAWholeUpdate(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	padding := strings.Repeat("p", 20_000) // so that a commit spans blocks of the disk
	expect.OK(t, errors.Join(
		db.CreateTopic(t.Context(), "ledger", streambed.TopicConfig{IndexKeys: true, Compression: streambed.Uncompressed}),
		db.CreateTopic(t.Context(), "notices", streambed.TopicConfig{Compression: streambed.Uncompressed})))
	type crash struct {
		disk         *disktest.Disk
		acknowledged int
	}
	var (
		mu           sync.Mutex
		crashes      []crash
		acknowledged int
	)
	stop := disk.Before(func(disktest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		for _, percent := range []int{0, 80, 100} {
			crashes = append(crashes, crash{disk.Crash(uint64(len(crashes)), percent), acknowledged})
		}
		return nil
	})
	for version := range streambed.Version(3) {
		expect.OK(t, appendAt(t.Context(), db, version, padding))
		mu.Lock()
		acknowledged++
		mu.Unlock()
	}
	stop()
	mu.Lock()
	defer mu.Unlock()
	for i, c := range append(crashes, crash{disk.Crash(0, 0), 3}) {
		db := testdb.On(t, c.disk)
		first, err1 := testdb.ScanRaw(db, "ledger", 0)
		second, err2 := testdb.ScanRaw(db, "notices", 0)
		expect.OK(t, errors.Join(err1, err2))
		indexed := len(historyOf(t, db, ledger, "k", 0))
		if n := len(first); n != len(second) || n != indexed || n < c.acknowledged {
			t.Errorf("crash %d: the topics have %d and %d records and the index %d, after %d were acknowledged",
				i, n, len(second), indexed, c.acknowledged)
		}
		expect.OK(t, db.Close())
	}
}

func TestOneOfManyWritersOfAVersionWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, appendAt(t.Context(), db, 0, "first"))
		// While syncs are held, every commit is checked before any is durable.
		hold := disk.HoldSyncs()
		defer hold.Release()
		const writers = 64
		results := make(chan error, writers)
		for range writers {
			go func() {
				err := appendAt(t.Context(), db, 1, "second")
				if latest, _, _ := ledger.Latest(t.Context(), db, "k"); latest.Version() != 2 {
					t.Errorf("Update returned %v, but the key is at version %d", err, latest.Version())
				}
				results <- err
			}()
		}
		synctest.Wait()
		if len(results) > 0 {
			t.Errorf("Update returned %v before the winner was durable", <-results)
		}
		hold.Release()
		synctest.Wait()
		conflicts := 0
		for range len(results) {
			if err := <-results; err != nil {
				expect.Error(t, err, streambed.ErrConflict, "version 2", "expected 1")
				conflicts++
			}
		}
		if conflicts != writers-1 {
			t.Errorf("%d of %d writers met a conflict", conflicts, writers)
		}
		testdb.ExpectValues(t, db, "ledger", "first second")
		testdb.ExpectValues(t, db, "notices", "first second")
	})
}

func TestAWinnerThatIsNeverDurableCausesNoConflict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, appendAt(t.Context(), db, 0, "first"))
		fail := make(chan struct{})
		disk.Before(func(op disktest.Op, name string) error {
			if op != disktest.Sync || !strings.HasSuffix(name, disktest.WAL) {
				return nil
			}
			<-fail
			return syscall.EIO
		})
		results := make(chan error, 2)
		for range 2 {
			go func() { results <- appendAt(t.Context(), db, 1, "second") }()
		}
		synctest.Wait()
		close(fail)
		expect.Error(t, <-results, syscall.EIO)
		expect.Error(t, <-results, syscall.EIO)
		testdb.ExpectHistory(t, db, ledger, "k", 0, "first")
	})
}

func TestAnAdmittedUpdateOutlastsItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, appendAt(t.Context(), db, 0, "first"))
		hold := disk.HoldSyncs()
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- appendAt(ctx, db, 1, "second") }()
		<-hold.Waiting()
		cancel()
		synctest.Wait()
		hold.Release()
		expect.OK(t, <-result)
		testdb.ExpectValues(t, db, "ledger", "first second")
	})
}

func TestExpectSeesOnlyEarlierCommitsOfItsKey(t *testing.T) {
	db := streambedtest.Open(t)
	testdb.Write(t, db, ledger, stringMessage{Key: "other"}, stringMessage{NoKey: true})
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
		return errors.Join(ledger.Append(tx, "k", "own"), ledger.Expect(tx, "k", 0), ledger.Expect(tx, "", 0))
	}))
	testdb.Write(t, db, ledger, stringMessage{Key: "k", Tombstone: true}, stringMessage{Key: "other"})
	for version := range streambed.Version(7) {
		err := db.Update(t.Context(), func(tx *streambed.Tx) error { return ledger.Expect(tx, "k", version) })
		if version == 4 { // the tombstone's
			expect.OK(t, err)
		} else {
			expect.Error(t, err, streambed.ErrConflict)
		}
	}
}
