package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
)

var fillTargets = []target{
	{opening, disktest.Create | disktest.Write, "", 12},
	{working, disktest.Write, disktest.WAL, 100},
	{working, disktest.Create | disktest.Write, disktest.Table, 12},
	{working, disktest.Write, "MANIFEST", 6},
	{closing, disktest.Create | disktest.Write, "", 4},
}

// TestFullDisks has something else fill the disk under the workload, and may cut the power later.
func TestFullDisks(t *testing.T) {
	runChains(t, "fills", *fills, simulatedSite, func(c *chain, p plan) (string, error) {
		return c.fillDisk(t.Context(), p)
	})
}

func (c *chain) fillDisk(ctx context.Context, p plan) (phase string, _ error) {
	const roomy = 1 << 30
	a := takeAim(c.random, &p, fillTargets)
	disk := c.site.disk
	cutAfter := c.random.Int64N(120)
	keepPercent := c.keepPercent()
	w := &reporter{hear: a.hear}
	var (
		at      atomic.Pointer[hit]
		changes atomic.Int64
		left    cut
	)
	disk.SetCapacity(roomy)
	stop := disk.Before(func(op disktest.Op, name string) error {
		if a.past(op, name) == 0 {
			disk.SetCapacity(max(disk.Used(), 1))
			at.Store(a.hit(op, name))
		} else if at.Load() != nil && op&disktest.Changes != 0 && changes.Add(1) == cutAfter {
			left = cutNow(disk, w, p.Seed, keepPercent)
		}
		return nil
	})
	errs := live(ctx, c.site, p, w)
	stop()
	if left.disk == nil {
		left = cutNow(disk, w, p.Seed, keepPercent)
	}
	for _, err := range errs {
		if at.Load() == nil || !errors.Is(err, syscall.ENOSPC) || errors.Is(err, errUnreadable) {
			return "", fmt.Errorf("an error is not that of a disk that filled before %v: %w", at.Load(), err)
		}
	}
	if n := disk.Handles(); n != 0 {
		return "", fmt.Errorf("%d files were left open", n)
	}
	c.site.disk = left.disk
	left.disk.SetCapacity(roomy)
	if err := c.settle(ctx, site{left.disk.Crash(0, 0), c.site.root}, p, left.facts(w)); err != nil {
		return "", fmt.Errorf("%w\nthe disk filled before %v", err, at.Load())
	}
	if at.Load() == nil {
		return "", nil
	}
	return at.Load().phase, nil
}

// Two topics share their tables, so that freeing one has to rewrite the other's records.
var (
	doomed = streambed.Topic[[]byte, []byte]{Name: "doomed", Config: config{Partitions: 2}}
	spared = streambed.Topic[[]byte, []byte]{Name: "spared"}
)

// crashedOnAFullDisk returns a disk with no room, on which every partition has that many records.
func crashedOnAFullDisk(t *testing.T, records int64) site {
	at := simulatedSite()
	at.disk.SetCapacity(4 << 20)
	db, err := at.open(at.database(), store.Options{NoCleaning: true})
	for n := int64(0); n < records && err == nil; n++ {
		err = db.Update(t.Context(), func(tx *streambed.Tx) error {
			write := func(topic streambed.Topic[[]byte, []byte], to int) error {
				_, err := topic.Write(tx, streambed.Message[[]byte, []byte]{Key: []byte{}, Value: testdb.Noise(uint64(n), 2000), To: partition.At(to)})
				return err
			}
			return errors.Join(write(doomed, 0), write(doomed, 1), write(spared, 0))
		})
	}
	crashed := at.disk.Crash(0, 100)
	expect.OK(t, errors.Join(err, db.Close()))
	crashed.SetCapacity(crashed.Used())
	return site{crashed, at.root}
}

// TestPowerCutsWhileAFullDiskIsFreed cuts the power before each change of an Open on a full
// disk, a trim, a deletion, and all that they set off.
func TestPowerCutsWhileAFullDiskIsFreed(t *testing.T) {
	const records, kept = 100, 20
	type crash struct {
		disk *disktest.Disk
		done int64 // how many of the two calls had returned
		at   string
	}
	var (
		mu      sync.Mutex
		crashes []crash
		done    atomic.Int64
	)
	at := crashedOnAFullDisk(t, records)
	at.disk.Before(func(op disktest.Op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		if n := len(crashes); op&disktest.Changes != 0 {
			returned := done.Load()
			crashes = append(crashes, crash{at.disk.Crash(uint64(n), n%3*50), returned, fmt.Sprint(opNames[op], " of ", name)})
		}
		return nil
	})
	before := at.disk.Used()
	db, err := at.open(at.database(), store.Options{NoCleaning: true})
	expect.OK(t, err)
	expect.OK(t, db.Trim(t.Context(), doomed.Name, streambed.Position{Offset: records - kept}))
	done.Add(1)
	// A write has the store make room, though that may not be enough yet.
	if err := db.CreateTopic(t.Context(), "new", config{}); err != nil && !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	expect.OK(t, db.DeleteTopic(t.Context(), doomed.Name))
	done.Add(1)
	if err := db.Close(); err != nil || at.disk.Used() > before*3/4 {
		t.Fatalf("the files went from %d bytes to %d: %v", before, at.disk.Used(), err)
	}

	for i, c := range crashes {
		db, err := site{c.disk, at.root}.open(at.database(), store.Options{NoCleaning: true})
		if err != nil {
			t.Fatalf("crash %d, before the %s: %v", i, c.at, err)
		}
		err = errors.Join(db.Verify(t.Context()), holdsNoise(db, spared, 0, records, 0))
		if _, missing := db.DescribeTopic(doomed.Name); missing == nil && c.done == 2 {
			err = errors.Join(err, errors.New("the deleted topic is back"))
		} else if missing == nil {
			err = errors.Join(err,
				holdsNoise(db, doomed, 0, records, c.done*(records-kept), records-kept),
				holdsNoise(db, doomed, 1, records, 0),
				db.DeleteTopic(t.Context(), doomed.Name))
		}
		if err = errors.Join(err, db.Close()); err != nil {
			t.Fatalf("crash %d, before the %s: %v", i, c.at, err)
		}
	}
}

// holdsNoise checks that a partition has every record up to end, from one of the starts.
func holdsNoise(db *streambed.DB, topic streambed.Topic[[]byte, []byte], partition int, end int64, starts ...int64) error {
	info, err := db.DescribeTopic(topic.Name)
	if err != nil {
		return err
	}
	next := info.Partitions[partition].Start
	if !slices.Contains(starts, next) {
		return fmt.Errorf("%s/%d starts at %d, want one of %v", topic.Name, partition, next, starts)
	}
	for r, err := range topic.Scan(context.Background(), db, streambed.Position{Partition: partition, Offset: next}) {
		if err != nil || r.Offset != next || !bytes.Equal(r.Value, testdb.Noise(uint64(next), 2000)) {
			return errors.Join(fmt.Errorf("%s/%d: offset %d is wrong", topic.Name, partition, next), err)
		}
		next++
	}
	if next != end {
		return fmt.Errorf("%s/%d ends at %d, want %d", topic.Name, partition, next, end)
	}
	return nil
}
