package damagetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// smallDiskBytes is large beside the 256 KiB that the store always keeps free.
const smallDiskBytes = 8 << 20

// A smallDisk has a database with a topic to fill it, and one that must stay.
type smallDisk struct {
	*testing.T
	disk   *disktest.Disk
	opts   store.Options
	db     *streambed.DB
	bulk   testdb.RawTopic
	random *rand.ChaCha8
	acked  int64 // records of bulk
}

func newSmallDisk(t *testing.T, partitions int, capacity int64, opts store.Options) *smallDisk {
	d := &smallDisk{T: t, disk: disktest.New(), opts: opts, random: rand.NewChaCha8([32]byte{})}
	d.bulk = testdb.RawTopic{Name: "bulk", Config: streambed.TopicConfig{Partitions: partitions}}
	d.disk.SetCapacity(capacity)
	d.open()
	expect.OK(t, testdb.WriteRaw(d.db, "precious", testdb.Value("a"), testdb.Value("b")))
	return d
}

func (d *smallDisk) open() {
	d.Helper()
	d.opts.FS = d.disk
	d.db = testdb.Open(d.T, d.opts)
}

func (d *smallDisk) reopen() {
	d.Helper()
	expect.OK(d.T, d.db.Close())
	d.open()
}

// fill writes about so many bytes, unless there is an error first.
func (d *smallDisk) fill(bytes int) error {
	const records, recordBytes = 8, 4 << 10
	for ; bytes > 0; bytes -= records * recordBytes {
		err := d.db.Update(d.Context(), func(tx *streambed.Tx) (err error) {
			for range records {
				noise := make([]byte, recordBytes)
				_, _ = d.random.Read(noise)
				err = errors.Join(err, d.bulk.Append(tx, noise[:8], noise))
			}
			return err
		})
		if err != nil {
			return err
		}
		d.acked += records
	}
	return nil
}

func (d *smallDisk) fillUp() {
	d.Helper()
	expect.Error(d.T, d.fill(2*smallDiskBytes), syscall.ENOSPC, "is full", "delete or trim a topic")
	if got := testdb.Count(d.T, d.db, "bulk"); got != d.acked {
		d.Fatalf("the topic has %d records, and %d were acknowledged", got, d.acked)
	}
}

func (d *smallDisk) deleteTopic() error {
	d.acked = 0
	return d.db.DeleteTopic(d.Context(), "bulk")
}

func (d *smallDisk) trimHalf() error {
	info, err := d.db.DescribeTopic("bulk")
	expect.OK(d.T, err)
	var middles []streambed.Position
	for i, p := range info.Partitions {
		middles = append(middles, streambed.Position{Partition: i, Offset: p.End / 2})
		d.acked -= p.End / 2
	}
	return d.db.Trim(d.Context(), "bulk", middles...)
}

// crash replaces the disk with what a killed process leaves, and does not open it.
func (d *smallDisk) crash() { d.disk = d.disk.Crash(0, 100) }

// Each of these leaves the database open on a full disk.
var waysToFill = map[string]func(t *testing.T, partitions int, opts store.Options) *smallDisk{
	"by the program": func(t *testing.T, partitions int, opts store.Options) *smallDisk {
		d := newSmallDisk(t, partitions, smallDiskBytes, opts)
		d.fillUp()
		return d
	},
	"by something else": func(t *testing.T, partitions int, opts store.Options) *smallDisk {
		d := newSmallDisk(t, partitions, smallDiskBytes, opts)
		expect.OK(t, d.fill(smallDiskBytes/2))
		d.disk.SetCapacity(d.disk.Used())
		d.fillUp()
		return d
	},
	"while it was closed": func(t *testing.T, partitions int, opts store.Options) *smallDisk {
		d := newSmallDisk(t, partitions, smallDiskBytes, opts)
		expect.OK(t, errors.Join(d.fill(smallDiskBytes/2), d.db.Close()))
		d.disk.SetCapacity(d.disk.Used())
		d.open()
		return d
	},
	// Format 1 kept no reserve, and more in its WALs than the disk has room to flush.
	"under format 1": func(t *testing.T, partitions int, opts store.Options) *smallDisk {
		d := newSmallDisk(t, partitions, 0, store.Options{MemtableBytes: 2 << 20})
		expect.OK(t, d.fill(smallDiskBytes/2))
		d.reopen()
		flush := d.disk.Hold(disktest.Create, disktest.Table)
		defer flush.Release()
		expect.OK(t, d.fill(smallDiskBytes*3/8))
		d.crash()
		asFormat1(t, d.disk, "/db")
		expect.OK(t, d.disk.WriteFile("/db/009999.sst", make([]byte, smallDiskBytes/4))) // of a flush that failed
		d.disk.SetCapacity(d.disk.Used())
		d.opts = opts
		d.open()
		return d
	},
}

// asFormat1 takes from a directory what format 2 added to its files.
func asFormat1(t *testing.T, disk *disktest.Disk, dir string) {
	t.Helper()
	files, err := disk.Files(dir)
	expect.OK(t, err)
	for name := range files {
		if strings.HasPrefix(name, "STAMP-") || name == "RESERVE" || name == "BACKUP" {
			expect.OK(t, disk.Remove(dir+"/"+name))
		}
	}
	expect.OK(t, disk.WriteFile(dir+"/STREAMBED", []byte("streambed format 1\nstreambed format 1\n")))
}

func TestAFullDiskCanBeFreed(t *testing.T) {
	frees := map[string]func(*smallDisk) error{"delete": (*smallDisk).deleteTopic, "trim": (*smallDisk).trimHalf}
	for filled, fill := range waysToFill {
		for freed, free := range frees {
			for _, partitions := range []int{1, 40} {
				name := fmt.Sprintf("%s/%s/%d partitions", filled, freed, partitions)
				t.Run(name+"/while open", func(t *testing.T) {
					t.Parallel()
					d := fill(t, partitions, store.Options{})
					expect.OK(t, free(d))
					expect.OK(t, d.fill(smallDiskBytes/8))
					d.checkWhole()
				})
				t.Run(name+"/as the command does", func(t *testing.T) {
					t.Parallel()
					d := fill(t, partitions, store.Options{NoCleaning: true})
					d.reopen()
					d.reopen()
					before := d.disk.Used()
					expect.OK(t, errors.Join(free(d), d.db.Close()))
					if after := d.disk.Used(); after > before*3/4 {
						t.Errorf("the files went from %d bytes to %d", before, after)
					}
					d.open()
					expect.OK(t, d.fill(smallDiskBytes/8))
					d.checkWhole()
				})
			}
		}
	}
}

func TestRecordsCanTakeMostOfADisk(t *testing.T) {
	const capacity = 8 << 20
	for _, partitions := range []int{1, 40} {
		for _, noCleaning := range []bool{false, true} {
			d := newSmallDisk(t, partitions, capacity, store.Options{NoCleaning: noCleaning})
			d.fillUp()
			if stored := d.acked * 4 << 10; stored < capacity*3/4 {
				t.Errorf("with %d partitions, a disk of %d bytes was full after %d of records", partitions, capacity, stored)
			}
			expect.OK(t, d.db.Close())
		}
	}
}

// checkWhole checks what a power cut would leave now.
func (d *smallDisk) checkWhole() {
	d.Helper()
	expect.OK(d.T, d.db.Verify(d.Context()))
	d.disk = d.disk.Crash(0, 0)
	d.open()
	expect.OK(d.T, d.db.Verify(d.Context()))
	testdb.ExpectValues(d.T, d.db, "precious", "a b")
	if got := testdb.Count(d.T, d.db, "bulk"); got != d.acked {
		d.Errorf("the topic has %d records, want %d", got, d.acked)
	}
}

func TestWritesGoOnOnceSomethingElseFreesTheDisk(t *testing.T) {
	d := waysToFill["by something else"](t, 1, store.Options{})
	stats, err := d.db.Stats()
	expect.OK(t, err)
	expect.Error(t, stats.Err, syscall.ENOSPC)
	d.disk.SetCapacity(smallDiskBytes)
	expect.OK(t, d.fill(smallDiskBytes/8))
	stats, err = d.db.Stats()
	expect.OK(t, errors.Join(err, stats.Err))
	d.checkWhole()
}

func TestTriesOnAFullDiskTakeNoSpace(t *testing.T) {
	d := waysToFill["under format 1"](t, 1, store.Options{})
	d.reopen()
	d.crash()
	before := d.disk.Used()
	for i := range 6 {
		d.open()
		expect.Error(t, d.fill(smallDiskBytes), syscall.ENOSPC)
		if i%2 == 0 {
			expect.OK(t, d.db.Close())
		}
		d.crash()
		if before < d.disk.Used()-smallDiskBytes/8 {
			t.Fatalf("try %d took the files from %d bytes to %d", i, before, d.disk.Used())
		}
	}
	d.open()
	expect.OK(t, d.deleteTopic())
	expect.OK(t, d.fill(smallDiskBytes/8))
	d.checkWhole()
}

func TestABackupThatFillsTheDiskGivesTheSpaceBack(t *testing.T) {
	d := newSmallDisk(t, 1, smallDiskBytes, store.Options{})
	expect.OK(t, d.fill(smallDiskBytes*5/8))
	expect.Error(t, d.db.Backup(t.Context(), "/copy"), syscall.ENOSPC)
	expect.OK(t, d.fill(smallDiskBytes/16))
	d.checkWhole()
}

func TestOverheadFollowsTheData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newSmallDisk(t, 2, 1<<40, store.Options{})
		wantAtMost := func(bytes int64, what string) {
			t.Helper()
			<-time.After(time.Minute) // of the bubble's clock, for the cleaner
			synctest.Wait()
			if used := d.disk.Used(); used > bytes {
				t.Errorf("%s: the files take %d bytes, want at most %d", what, used, bytes)
			}
		}
		d.bulk.Config.Compact = true
		for range 2 {
			d.random.Seed([32]byte{})
			expect.OK(t, d.fill(10<<20))
		}
		expect.OK(t, d.db.Compact(t.Context(), "bulk"))
		wantAtMost(20<<20, "10 MiB of compacted records")
		expect.OK(t, d.deleteTopic())
		wantAtMost(1<<20, "two records")
		expect.OK(t, d.db.Close())
		wantAtMost(1<<20, "two records, closed")
	})
}

func TestBackupOnAFullDisk(t *testing.T) {
	for after := 0; ; after++ {
		disk := disktest.New()
		db := testdb.On(t, disk)
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("a"), testdb.Value("b")))
		var seen atomic.Int64
		disk.Before(func(op disktest.Op, name string) error {
			if op&disktest.Changes != 0 && strings.HasPrefix(name, "/copy") {
				if seen.Add(1) > int64(after) {
					return syscall.ENOSPC
				}
			}
			return nil
		})
		err := db.Backup(t.Context(), "/copy")
		expect.OK(t, testdb.WriteRaw(db, "t", testdb.Value("c")))
		expect.OK(t, db.Close())

		opened, openErr := testdb.Try(t, "/copy", store.Options{FS: disk.Crash(1, 0), ReadOnly: true})
		if openErr == nil {
			testdb.ExpectValues(t, opened, "t", "a b")
			expect.OK(t, opened.Close())
		}
		if err == nil {
			expect.OK(t, openErr)
			if after < 10 {
				t.Fatalf("the backup made only %d changes", after)
			}
			return
		}
		expect.Error(t, err, syscall.ENOSPC)
	}
}
