package damagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/producer"
)

const (
	largeRecords     = 4 // in a commit
	largeRecordBytes = 32 << 10
)

// An ingesting is a database whose topic "t" gets commits that are large enough to be ingested.
type ingesting struct {
	*testing.T
	disk    *disktest.Disk
	db      *streambed.DB
	written int
}

func ingestingOn(disk *disktest.Disk) store.Options {
	return store.Options{FS: disk, MemtableBytes: 1 << 20, NoCleaning: true}
}

func newIngesting(t *testing.T, commits int) *ingesting {
	in := &ingesting{T: t, disk: disktest.New()}
	in.db = testdb.Open(t, ingestingOn(in.disk))
	for range commits {
		in.write()
	}
	return in
}

func largeValue(offset int) []byte { return testdb.Noise(uint64(offset), largeRecordBytes) }

func (in *ingesting) write() {
	var entries []log.Entry
	for range largeRecords {
		entries = append(entries, log.Entry{Key: fmt.Append(nil, in.written), Value: largeValue(in.written)})
		in.written++
	}
	expect.OK(in.T, testdb.WriteRaw(in.db, "t", entries...))
}

// filesWithValue returns the files that have the value which belongs at an offset.
func (in *ingesting) filesWithValue(offset int) []string {
	return filesWith(in.T, in.disk, string(largeValue(offset)[1000:1032]))
}

func expectLargeValues(t *testing.T, db *streambed.DB, from int64, want int) {
	t.Helper()
	records, err := testdb.ScanRaw(db, "t", from)
	expect.OK(t, errors.Join(err, db.Verify(t.Context())))
	expect.Equal(t, len(records), want, "records")
	for _, r := range records {
		expect.Equal(t, bytes.Equal(r.Value, largeValue(int(r.Offset))), true, "the value is whole")
	}
}

func TestALargeCommitIsWrittenOnce(t *testing.T) {
	in := newIngesting(t, 8)
	table := in.filesWithValue(5)
	if len(table) != 1 || !strings.HasSuffix(table[0], disktest.Table) {
		t.Fatalf("the value is in %v, want one table", table)
	}
	expect.OK(t, in.db.Trim(t.Context(), "t", streambed.Position{Offset: largeRecords}))
	expect.OK(t, errors.Join(in.db.Compact(t.Context(), "t"), in.db.Backup(t.Context(), "/backup")))
	expect.Equal(t, in.filesWithValue(5), table, "the files with a value that stays")

	expect.OK(t, in.db.Close())
	expect.Equal(t, in.filesWithValue(0), nil, "the files with a trimmed value")

	backup, err := testdb.Try(t, "/backup", ingestingOn(in.disk))
	expect.OK(t, err)
	expectLargeValues(t, backup, largeRecords, in.written-largeRecords)
}

func TestASmallCommitDoesNotWaitForALargeOnesTable(t *testing.T) {
	in := newIngesting(t, 0)
	hold := in.disk.Hold(disktest.Write|disktest.Sync, disktest.Staged)
	defer hold.Release()
	large := make(chan error)
	go func() { large <- testdb.WriteRaw(in.db, "t", log.Entry{Value: testdb.Noise(0, 64<<10)}) }()
	<-hold.Waiting()
	expect.OK(t, testdb.WriteRaw(in.db, "t", testdb.Value("small")))
	testdb.ExpectValues(t, in.db, "t", "small")
	hold.Release()
	expect.OK(t, <-large)
}

func TestAnIngestThatNoCommitTakesIsDeleted(t *testing.T) {
	for name, spoil := range map[string]func(in *ingesting, cancel func()) error{
		"cancelled": func(_ *ingesting, cancel func()) error { cancel(); return context.Canceled },
		"refused": func(in *ingesting, _ func()) error {
			expect.OK(in.T, in.db.DeleteTopic(in.Context(), "t"))
			return streambed.ErrNotFound
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newIngesting(t, 1)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			hold := in.disk.Hold(disktest.Rename, disktest.Table)
			defer hold.Release()
			outcome := make(chan error)
			go func() {
				outcome <- in.db.Update(ctx, func(tx *streambed.Tx) error {
					raw := testdb.RawTopic{Name: "t"}
					return errors.Join(raw.Append(tx, nil, largeValue(100)), raw.Append(tx, nil, largeValue(101)))
				})
			}()
			<-hold.Waiting()
			want := spoil(in, cancel)
			hold.Release()
			expect.Error(t, <-outcome, want)

			expect.OK(t, access.Engine(in.db).Store().Scrub(t.Context()))
			expect.Equal(t, in.filesWithValue(100), nil, "the files with the value")
			expect.OK(t, in.db.Verify(t.Context()))
		})
	}
}

func TestEraseAndDeleteTopicReachIngestedTables(t *testing.T) {
	in := newIngesting(t, 3)
	expect.OK(t, testdb.RawTopic{Name: "t"}.Erase(t.Context(), in.db, []byte("5")))
	expect.Equal(t, in.filesWithValue(5), nil, "the files with the erased value")
	expectLargeValues(t, in.db, 0, in.written-1)

	topic := access.Engine(in.db).Log().Topics()[0]
	expect.OK(t, errors.Join(in.db.DeleteTopic(t.Context(), "t"), topic.Reclaim(t.Context()), in.db.Close()))
	for offset := range in.written {
		expect.Equal(t, in.filesWithValue(offset), nil, "the files with a deleted value")
	}
}

func TestAnIteratorKeepsTheBodiesThatATrimRemoves(t *testing.T) {
	in := newIngesting(t, 2)
	s := access.Engine(in.db).Store()
	size := 0
	expect.OK(t, store.ScanPrefix(s, keyspace.Batches.Key(), func(_, value []byte) error {
		size += len(value)
		return in.db.Trim(t.Context(), "t", streambed.Position{Offset: int64(in.written)})
	}))
	expect.Equal(t, size/largeRecordBytes, in.written, "the records that were read")
}

func TestOpenNoticesThatTheManifestHasLostAnIngest(t *testing.T) {
	in := newIngesting(t, 1)
	before, err := in.disk.Files("/db")
	expect.OK(t, err)
	in.write()
	disk := in.disk.Crash(0, 100)
	for name, data := range before {
		if strings.HasPrefix(name, "MANIFEST") {
			expect.OK(t, disk.WriteFile("/db/"+name, data))
		}
	}
	_, err = testdb.Try(t, "/db", ingestingOn(disk))
	expect.Error(t, err, streambed.ErrCorrupt, "the end of its MANIFEST")

	report, saved := salvageIngested(t, disk)
	expect.Equal(t, len(report.Gaps), 0, "gaps")
	expectLargeValues(t, saved, 0, in.written)
}

func salvageIngested(t *testing.T, disk *disktest.Disk) (streambed.SalvageReport, *streambed.DB) {
	report, err := engine.Salvage(t.Context(), "/db", "/saved", ingestingOn(disk))
	expect.OK(t, err)
	saved, err := testdb.Try(t, "/saved", ingestingOn(disk))
	expect.OK(t, err)
	return report, saved
}

func TestDamageToAnIngestedTableCostsOneBatch(t *testing.T) {
	in := newIngesting(t, 3)
	expect.OK(t, in.db.Close())
	name := in.filesWithValue(5)[0]
	files, err := in.disk.Files("/db")
	expect.OK(t, err)
	files[name][bytes.Index(files[name], largeValue(4)[8:40])] ^= 1 // Pebble searches for a flipped bit, from the block's start
	expect.OK(t, in.disk.WriteFile("/db/"+name, files[name]))

	db := testdb.Open(t, ingestingOn(in.disk))
	_, err = testdb.ScanRaw(db, "t", 0)
	expect.Error(t, err, streambed.ErrCorrupt, name)
	expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, name)
	_ = db.Close() // it may report the damage too

	report, saved := salvageIngested(t, in.disk)
	expect.Equal(t, report.Gaps, []log.Gap{{Topic: "t", From: 4, To: 6}})
	expectLargeValues(t, saved, 0, in.written-2)
}

func TestVerifyFindsABodyThatIsMissingOrLeftOver(t *testing.T) {
	for _, space := range []keyspace.Space{keyspace.Bodies, keyspace.Batches} {
		in := newIngesting(t, 1)
		s := access.Engine(in.db).Store()
		expect.OK(t, s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) { w.DeletePrefix(space.Key()) }}))
		expect.Error(t, in.db.Verify(t.Context()), streambed.ErrCorrupt, "values in ingested tables")
	}
}

func TestAProducerWritesTwoTablesAtOnceAndKeepsItsOrder(t *testing.T) {
	const records, bufferedRecords = 24, 6
	in := newIngesting(t, 0)
	p, err := producer.New(in.db, testdb.RawTopic{Name: "t"}, &producer.Options{MaxBufferedBytes: bufferedRecords * (largeRecordBytes + 100)})
	expect.OK(t, err)
	first := in.disk.Hold(disktest.Sync, "000001"+disktest.Staged)
	second := in.disk.Hold(disktest.Sync, "000002"+disktest.Staged)
	var sending errgroup.Group
	sending.Go(func() error {
		for i := range records {
			if _, err := p.Enqueue(t.Context(), streambed.Message[[]byte, []byte]{Value: largeValue(i)}); err != nil {
				return err
			}
		}
		return p.Close()
	})
	<-first.Waiting()
	<-second.Waiting()
	second.Release()
	first.Release()
	expect.OK(t, sending.Wait())
	expectLargeValues(t, in.db, 0, records)
}
