package contracttest

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/streambedtest"
)

// A rolesDB has one compacted topic, which is cleaned only when the test lets time pass.
type rolesDB struct {
	*testing.T
	disk  *disktest.Disk
	clock *streambedtest.Clock
	db    *streambed.DB
	topic stringTopic
}

func newRolesDB(t *testing.T, config streambed.TopicConfig) *rolesDB {
	config.Compact = true
	r := &rolesDB{
		T: t, disk: disktest.New(), clock: streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
		topic: stringTopic{Name: "roles", Config: config},
	}
	r.open()
	return r
}

func (r *rolesDB) open() {
	r.db = testdb.Open(r.T, store.Options{FS: r.disk, Clock: r.clock, NoCleaning: true})
}

func (r *rolesDB) restart() {
	expect.OK(r.T, r.db.Close())
	r.open()
}

// write commits each record by itself: "ada=admin", "ada=" for a tombstone, or "ada=admin@1" in a partition.
func (r *rolesDB) write(records string) {
	for record := range strings.FieldsSeq(records) {
		record, in, placed := strings.Cut(record, "@")
		key, value, _ := strings.Cut(record, "=")
		topic := r.topic
		if placed {
			topic.Partitioner = func([]byte, int) int { return int(in[0] - '0') }
		}
		testdb.Write(r.T, r.db, topic, stringMessage{Key: key, Value: value, Tombstone: value == ""})
	}
}

func (r *rolesDB) pass(d time.Duration) {
	r.clock.Advance(d)
	expect.OK(r.T, r.db.Compact(r.Context(), r.topic.Name))
}

type rolesConsumer struct {
	*consumer.Consumer[string, string]
	t *testing.T
}

// consumer polls one record at a time.
func (r *rolesDB) consumer(opts consumer.Options) rolesConsumer {
	opts.MaxPollRecords = 1
	c, err := consumer.New(r.db, r.topic, &opts)
	expect.OK(r.T, err)
	return rolesConsumer{c, r.T}
}

func (c rolesConsumer) wantKeys(keys string) rolesConsumer {
	c.t.Helper()
	for want := range strings.FieldsSeq(keys) {
		records, err := c.Poll(c.t.Context())
		if err != nil || records[0].Key != want {
			c.t.Fatalf("polled %v and %v, want key %s", records, err, want)
		}
	}
	return c
}

func (c rolesConsumer) wantMissed() rolesConsumer {
	c.t.Helper()
	_, err := c.Poll(c.t.Context())
	expect.Error(c.t, err, streambed.ErrTrimmed, "roles/", "tombstones", "earliest")
	return c
}

func (c rolesConsumer) commitAndClose() {
	c.t.Helper()
	expect.OK(c.t, errors.Join(c.Commit(c.t.Context()), c.Close()))
}

var inGroup = consumer.Options{Group: "g"}

func TestAConsumerIsToldOfADeletionThatItMissed(t *testing.T) {
	for name, opts := range map[string]consumer.Options{"in a group": inGroup, "alone": {}} {
		t.Run(name, func(t *testing.T) {
			r := newRolesDB(t, streambed.TopicConfig{})
			r.write("bob=user ada=admin")
			c := r.consumer(opts).wantKeys("bob ada")
			r.write("ada= eve=user")
			r.pass(50 * time.Hour)
			c.wantMissed().wantMissed()
			expect.OK(t, c.Seek(t.Context(), streambed.AtOffset(2)))
			c.wantKeys("eve")

			// A seek excuses no later deletion.
			r.write("bob= dan=user")
			r.pass(50 * time.Hour)
			c.wantMissed()
			expect.OK(t, c.Seek(t.Context(), streambed.Earliest()))
			c.wantKeys("eve dan")
		})
	}
}

func TestAStoppedGroupIsToldOfADeletionThatItMissed(t *testing.T) {
	stopped := func(t *testing.T) *rolesDB {
		r := newRolesDB(t, streambed.TopicConfig{})
		r.write("bob=user ada=admin")
		r.consumer(inGroup).wantKeys("bob ada").commitAndClose()
		r.write("ada= eve=user")
		r.pass(50 * time.Hour)
		for range 2 {
			r.restart()
			expect.OK(t, r.consumer(inGroup).wantMissed().Close())
		}
		return r
	}
	t.Run("reset to the earliest", func(t *testing.T) {
		r := stopped(t)
		expect.OK(t, r.db.ResetGroup(t.Context(), "g", "roles", streambed.Earliest()))
		r.write("bob=")
		r.pass(50 * time.Hour)
		r.consumer(inGroup).wantKeys("eve")
	})
	t.Run("reset to where it is", func(t *testing.T) {
		r := stopped(t)
		expect.OK(t, r.db.ResetGroup(t.Context(), "g", "roles", streambed.AtOffset(2)))
		r.restart()
		r.consumer(inGroup).wantKeys("eve")
	})
	t.Run("IfTrimmed starts afresh", func(t *testing.T) {
		r := stopped(t)
		r.consumer(consumer.Options{Group: "g", IfTrimmed: streambed.Earliest()}).wantKeys("bob").commitAndClose()
		r.restart()
		r.consumer(inGroup).wantKeys("eve")
	})
}

func TestAGroupThatMissedNothingGoesOn(t *testing.T) {
	for name, c := range map[string]struct{ before, after time.Duration }{
		"it began after the tombstone had gone": {50 * time.Hour, 0},
		"it began after the value had gone":     {13 * time.Hour, 50 * time.Hour},
	} {
		for partitions := 1; partitions <= 2; partitions++ {
			t.Run(fmt.Sprint(name, partitions), func(t *testing.T) {
				r := newRolesDB(t, streambed.TopicConfig{Partitions: partitions})
				r.write("ada=admin@0 bob=user@0 dan=user@0 ada=@0 eve=user@0")
				r.pass(c.before)
				r.restart()
				r.consumer(inGroup).wantKeys("bob").commitAndClose()
				r.pass(c.after)
				r.restart()
				r.consumer(inGroup).wantKeys("dan eve")
			})
		}
	}
	t.Run("it read the tombstone, and then missed only a superseded value", func(t *testing.T) {
		r := newRolesDB(t, streambed.TopicConfig{})
		r.write("ada=admin ada=")
		r.consumer(inGroup).wantKeys("ada ada").commitAndClose()
		r.write("bob=user bob=admin")
		r.pass(50 * time.Hour)
		r.consumer(inGroup).wantKeys("bob")
	})
	t.Run("it read neither the value nor the tombstone", func(t *testing.T) {
		r := newRolesDB(t, streambed.TopicConfig{})
		r.write("bob=user")
		r.consumer(inGroup).wantKeys("bob").commitAndClose()
		r.write("ada=admin ada= eve=user")
		r.pass(50 * time.Hour)
		r.restart()
		r.consumer(inGroup).wantKeys("eve")
	})
	t.Run("it had read nothing", func(t *testing.T) {
		r := newRolesDB(t, streambed.TopicConfig{})
		r.write("ada=admin")
		c := r.consumer(inGroup)
		expect.OK(t, c.Pause())
		r.write("ada= bob=user")
		r.pass(50 * time.Hour)
		expect.OK(t, c.Resume())
		c.wantKeys("bob")
	})
}

func TestAGroupIsToldOfADeletionInAPartitionThatItNeverRead(t *testing.T) {
	r := newRolesDB(t, streambed.TopicConfig{Partitions: 2})
	r.write("ada=admin@1")
	r.consumer(inGroup).wantKeys("ada").commitAndClose()
	r.write("ada=@0 bob=user@0")
	r.pass(50 * time.Hour)
	r.restart()
	r.consumer(inGroup).wantMissed()
	r.consumer(consumer.Options{Group: "new"}).wantKeys("bob")
}

func TestAScanIsToldOfADeletionThatItMissed(t *testing.T) {
	r := newRolesDB(t, streambed.TopicConfig{})
	r.write("ada=admin bob=user ada= eve=user")
	var last error
	for record, err := range r.topic.Scan(t.Context(), r.db, streambed.Position{}) {
		last = err
		if err == nil && record.Offset == 0 {
			r.pass(50 * time.Hour)
		}
	}
	expect.Error(t, last, streambed.ErrTrimmed)
	r.restart()
	_, err := testdb.ScanRaw(r.db, "roles", 1)
	expect.Error(t, err, streambed.ErrTrimmed)
	testdb.ExpectValues(t, r.db, "roles", "user user")
	_, err = testdb.ScanRaw(r.db, "roles", 3)
	expect.OK(t, err)
}

func TestAHistoryIsToldOfADeletionThatItMissed(t *testing.T) {
	r := newRolesDB(t, streambed.TopicConfig{IndexKeys: true})
	r.write("ada=admin bob=user eve=user eve=admin ada=")
	var last error
	for _, err := range r.topic.History(t.Context(), r.db, "ada") {
		last = err
		r.pass(50 * time.Hour)
	}
	expect.Error(t, last, streambed.ErrTrimmed)
	r.restart()
	expect.Error(t, historyError(t, r.db, r.topic, "ada", 1), streambed.ErrTrimmed, "deleted after version 1")
	testdb.ExpectHistory(t, r.db, r.topic, "ada", 0, "")
	testdb.ExpectHistory(t, r.db, r.topic, "bob", 2, "")
	testdb.ExpectHistory(t, r.db, r.topic, "eve", 3, "admin")
}

func TestAGroupIsToldOfTheDeletionOfWhatItNeverCommitted(t *testing.T) {
	for _, earlier := range []bool{false, true} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprint("earlier commit ", earlier, ", crash ", crash), func(t *testing.T) {
				r := newRolesDB(t, streambed.TopicConfig{})
				r.write("bob=user ada=admin")
				c := r.consumer(inGroup).wantKeys("bob")
				if earlier {
					expect.OK(t, c.Commit(t.Context()))
				}
				c.wantKeys("ada")
				if crash {
					r.disk = r.disk.Crash(0, 0)
					r.open()
				}
				expect.OK(t, c.Close())
				r.write("ada= eve=user")
				r.pass(50 * time.Hour)
				r.restart()
				expect.OK(t, r.consumer(inGroup).wantMissed().Close())
				expect.OK(t, r.db.ResetGroup(t.Context(), "g", "roles", streambed.Earliest()))
				r.consumer(inGroup).wantKeys("bob eve")
			})
		}
	}
}

func TestAGroupWithoutOffsetsCanBeginAfresh(t *testing.T) {
	for name, begin := range map[string]func(*rolesDB){
		"deleted": func(r *rolesDB) { expect.OK(r.T, r.db.DeleteGroup(r.Context(), "g")) },
		"sought": func(r *rolesDB) {
			c := r.consumer(inGroup).wantMissed()
			expect.OK(r.T, errors.Join(c.Seek(r.Context(), streambed.Earliest()), c.Close()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRolesDB(t, streambed.TopicConfig{})
			r.write("ada=admin")
			expect.OK(t, r.consumer(inGroup).wantKeys("ada").Close())
			expect.OK(t, r.consumer(consumer.Options{Group: "given nothing"}).Close())
			r.write("ada= eve=user")
			r.pass(50 * time.Hour)
			begin(r)
			r.restart()
			r.consumer(inGroup).wantKeys("eve")
			r.consumer(consumer.Options{Group: "given nothing"}).wantKeys("eve")
		})
	}
}

// pages scans one record at a time, for at most so many pages.
func (r *rolesDB) pages(from int64, pages int) (keys string, _ error) {
	for range pages {
		for record, err := range r.topic.Scan(r.Context(), r.db, streambed.Position{Offset: from}) {
			if err != nil {
				return keys, err
			}
			keys = keys + record.Key + " "
			from = record.Offset + 1
			break
		}
	}
	return keys, nil
}

func (r *rolesDB) wantPages(want string) {
	r.Helper()
	if keys, err := r.pages(0, 5); err != nil || keys != want {
		r.Fatalf("the pages have %q and %v, want %q", keys, err, want)
	}
}

func TestScansPageOverDeletionsThatTheyDoNotNeed(t *testing.T) {
	r := newRolesDB(t, streambed.TopicConfig{})
	r.write("ada=admin bob=user cy=user")
	r.wantPages("ada bob cy ") // which leaves it waiting at offset 3
	r.write("ada= di=user")
	r.pass(50 * time.Hour)
	keys, err := r.pages(0, 2)
	if err != nil || keys != "bob cy " {
		t.Fatalf("the pages have %q and %v", keys, err)
	}
	for range 2 {
		_, err = r.pages(3, 1)
		expect.Error(t, err, streambed.ErrTrimmed)
	}
	r.wantPages("bob cy di ")
}

func TestAScanThatBeginsDuringAnExpiryMissesNothing(t *testing.T) {
	// Each sync of the compaction in turn is the one that waits, or fails.
	for _, fault := range []error{nil, syscall.EIO} {
		for nth, reached := int32(1), true; reached; nth++ {
			r := newRolesDB(t, streambed.TopicConfig{})
			r.write("ada=admin bob=user ada=")
			r.clock.Advance(50 * time.Hour)
			var syncs atomic.Int32
			waiting := make(chan struct{})
			release := make(chan struct{})
			done := make(chan error, 1)
			stop := r.disk.Before(func(op disktest.Op, name string) error {
				if op != disktest.Sync || !strings.HasSuffix(name, disktest.WAL) || syncs.Add(1) != nth {
					return nil
				}
				close(waiting)
				<-release
				return fault
			})
			go func() { done <- r.db.Compact(t.Context(), "roles") }()
			select {
			case <-waiting:
				_, during := testdb.ScanRaw(r.db, "roles", 0)
				close(release)
				if err := <-done; fault == nil {
					expect.OK(t, err)
				}
				_, after := testdb.ScanRaw(r.db, "roles", 0)
				if errors.Is(during, streambed.ErrTrimmed) || errors.Is(after, streambed.ErrTrimmed) || fault == nil && after != nil {
					t.Errorf("sync %d with fault %v: a scan got %v during it, and %v after it", nth, fault, during, after)
				}
			case err := <-done:
				expect.OK(t, err)
				reached = false
			}
			stop()
		}
	}
}
