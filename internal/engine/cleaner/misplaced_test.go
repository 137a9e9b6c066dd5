package cleaner_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/log"
)

// A tableReader keeps a table of a topic, as a group that pauses for long does.
type tableReader struct {
	readers []*topiclog.Reader
	rows    map[string]string
}

func newTableReader(f *fixture) *tableReader {
	r := &tableReader{rows: map[string]string{}}
	for p := range f.topic.Partitions() {
		reader, err := f.topic.NewReader(p, 0)
		expect.OK(f, err)
		reader.SetBaseline(f.topic.Deletions(p).ForNewReader())
		r.readers = append(r.readers, reader)
	}
	return r
}

// catchUp applies what is new in the one order.
func (r *tableReader) catchUp(f *fixture) error {
	var records []log.Record
	for p, reader := range r.readers {
		for {
			record, err := reader.Next(f.bounds(p).End)
			if err != nil {
				return err
			}
			if record == nil {
				break
			}
			records = append(records, record.Clone())
		}
	}
	slices.SortStableFunc(records, func(a, b log.Record) int { return a.Seq.Compare(b.Seq) })
	for _, record := range records {
		r.rows[string(record.Key)] = string(record.Value)
		if record.Value == nil {
			delete(r.rows, string(record.Key))
		}
	}
	return nil
}

// reopen carries the reader over to a database that was opened again.
func (r *tableReader) reopen(f *fixture) {
	for p, old := range r.readers {
		reader, err := f.topic.NewReader(p, old.Offset())
		expect.OK(f, err)
		reader.SetBaseline(old.Baseline())
		r.readers[p] = reader
	}
}

// compactWithPowerCut carries on with what the disk held at one of a compaction's operations.
func (f *fixture) compactWithPowerCut(at int64) {
	var operations atomic.Int64
	var left atomic.Pointer[disktest.Disk]
	disk := f.disk
	stop := disk.Before(func(disktest.Op, string) error {
		if operations.Add(1) == at {
			left.Store(disk.Crash(uint64(at), 50))
		}
		return nil
	})
	f.compact()
	stop()
	expect.OK(f, f.db.Close())
	f.disk = cmp.Or(left.Load(), disk)
	f.open()
}

func TestEveryTableIsRightWhereverKeysArePlaced(t *testing.T) {
	var caughtUp, refused int
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		partitions := 1 + int(seed%3)
		f := onDemand(t, log.Config{Compact: true, Partitions: partitions, RetainTombstonesFor: 2 * time.Hour})
		want := map[string]string{}
		old := newTableReader(f)
		for step := range 150 {
			key := string(rune('a' + random.IntN(5)))
			p := random.IntN(partitions)
			switch n := random.IntN(100); {
			case n < 35:
				want[key] = fmt.Sprint(step)
				f.append(p, pair(key, want[key]))
			case n < 55:
				delete(want, key)
				f.append(p, log.Entry{Key: []byte(key)})
			case n < 70:
				f.clock.Advance(90 * time.Minute)
			case n < 82:
				f.db.Cleaner().LimitKeyTable(1 + random.IntN(8))
				f.compact()
			case n < 86:
				f.compactWithPowerCut(1 + random.Int64N(12))
				old.reopen(f)
			case n < 88:
				f.hold(p, random.Int64N(f.bounds(p).End+1))
			case n < 92:
				expect.OK(f, f.db.Store().Commit(t.Context(), f.db.Groups().Delete("app")))
			default:
				switch err := old.catchUp(f); {
				case errors.Is(err, errs.Trimmed):
					refused++
					old = newTableReader(f)
				case err != nil || !maps.Equal(old.rows, want):
					t.Fatalf("seed %d, step %d: a reader that paused has %v and %v, want %v", seed, step, old.rows, err, want)
				default:
					caughtUp++
				}
			}
			fresh := newTableReader(f)
			expect.OK(f, fresh.catchUp(f))
			if !maps.Equal(fresh.rows, want) {
				t.Fatalf("seed %d, step %d: a new table has %v, want %v", seed, step, fresh.rows, want)
			}
		}
		expect.OK(f, f.db.Verify(t.Context()))
	}
	if caughtUp == 0 || refused == 0 {
		t.Errorf("readers caught up %d times and were refused %d times; want some of each", caughtUp, refused)
	}
}

// Neither the records' times nor their partitions say which call came first.
func TestMisplacedKeysOfOneCommitAreOrderedAsTheyWereWritten(t *testing.T) {
	for first := range 2 {
		f := onDemand(t, log.Config{Compact: true, Partitions: 2, RetainTombstonesFor: time.Hour})
		second := 1 - first
		a := f.topic.NewAppend()
		a.Add(first, &log.Entry{Key: []byte("deleted"), Value: []byte("old"), Time: 9})
		a.Add(first, &log.Entry{Key: []byte("rewritten"), Time: 9})
		a.Add(second, &log.Entry{Key: []byte("deleted"), Time: 1})
		a.Add(second, &log.Entry{Key: []byte("rewritten"), Value: []byte("new"), Time: 1})
		a.Seal()
		expect.OK(t, f.db.Store().Commit(t.Context(), a))
		f.crash()
		f.advance(time.Hour)
		f.compact()

		var left []string
		for _, r := range slices.Concat(f.read(0), f.read(1)) {
			left = append(left, fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
		expect.Equal(t, left, []string{"rewritten=new"})
	}
}

func TestAMirrorsMisplacedKeysAreOrderedByTheirTimes(t *testing.T) {
	f := newFixture(t)
	f.open()
	var err error
	f.topic, err = f.db.Log().Mirror(t.Context(), topiclog.Declaration{Name: "t", Config: log.Config{Compact: true, Partitions: 2}}, "source")
	expect.OK(f, err)
	copyInto := func(partition int, records ...log.Entry) {
		c, err := f.topic.NewCopy(partition, 0)
		expect.OK(f, err)
		for i, r := range records {
			r.Offset = int64(i)
			expect.OK(f, c.Add(r))
		}
		c.Seal()
		expect.OK(f, f.db.Store().Commit(t.Context(), c))
	}
	// The tombstones are copied last, but a was written again after its own.
	copyInto(1, log.Entry{Key: []byte("b"), Value: []byte("old"), Time: 1}, log.Entry{Key: []byte("a"), Value: []byte("new"), Time: 3})
	copyInto(0, log.Entry{Key: []byte("a"), Time: 2}, log.Entry{Key: []byte("b"), Time: 2})
	expect.OK(f, f.topic.Promote(t.Context()))
	f.crash()
	f.compact()
	if left := f.read(1); len(left) != 1 || string(left[0].Key) != "a" {
		t.Errorf("partition 1 has %v, want only a", left)
	}
}
