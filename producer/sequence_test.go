package producer_test

import (
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

type textProducer = producer.Producer[string, string]

var loader = &producer.Options{Name: "loader"}

func sequence(t *testing.T, p *textProducer) int64 {
	t.Helper()
	n, err := p.Sequence()
	expect.OK(t, err)
	return n
}

func numbered(t *testing.T, p *textProducer, number int64, values ...string) producer.Receipt {
	t.Helper()
	var messages []message
	for _, value := range values {
		messages = append(messages, message{Value: value})
	}
	receipt, err := p.EnqueueNumbered(t.Context(), number, messages...)
	expect.OK(t, err)
	return receipt
}

func outcome(t *testing.T, receipt producer.Receipt) error {
	_, err := receipt.Wait(t.Context())
	return err
}

func TestEachCallThatWritesTakesANumber(t *testing.T) {
	topic := textTopic{Name: "events", Config: streambed.TopicConfig{MaxRecordBytes: 100}}
	p := newProducer(t, streambedtest.Open(t), topic, loader)
	expect.Equal(t, sequence(t, p), 0)
	_, err := p.Send(t.Context(), "k", "v")
	expect.OK(t, err)
	_, err = p.Delete(t.Context(), "k")
	expect.OK(t, err)
	_, err = p.SendBatch(t.Context(), message{}, message{})
	expect.OK(t, err)
	expect.OK(t, outcome(t, enqueue(t, p, "v")))

	_, err = p.SendBatch(t.Context())
	expect.OK(t, err)
	_, err = p.Send(t.Context(), "k", strings.Repeat("v", 101))
	expect.Error(t, err, streambed.ErrTooLarge)
	expect.OK(t, p.Close())
	expect.Equal(t, sequence(t, p), 4)
}

func TestRepeatsAreDroppedAndGapsAllowed(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), loader)
	position, err := numbered(t, p, 5, "a", "b").Wait(t.Context())
	expect.OK(t, err)
	expect.Equal(t, position, at(0, 1))
	expect.Error(t, outcome(t, numbered(t, p, 5, "repeat")), producer.ErrDuplicate)
	reopen := func() {
		expect.OK(t, p.Close())
		p = newProducer(t, db, events(1), loader)
	}
	reopen()
	expect.Error(t, outcome(t, numbered(t, p, 5, "repeat")), producer.ErrDuplicate)
	expect.Error(t, outcome(t, numbered(t, p, 3, "in the gap")), producer.ErrDuplicate)
	reopen()
	expect.OK(t, outcome(t, enqueue(t, p, "c")))
	expect.Equal(t, sequence(t, p), 6)
	reopen()
	numbered(t, p, 1<<62, "d")
	reopen()
	expect.OK(t, outcome(t, enqueue(t, p, "e")))
	expect.Equal(t, sequence(t, p), 1<<62+1)
	expect.Equal(t, values(t, db, 0), []string{"a", "b", "c", "d", "e"})
}

func TestARepeatWaitsForTheFirstSend(t *testing.T) {
	disk := disktest.New()
	db := testdb.Healthy(t, store.Options{FS: disk})
	p := newProducer(t, db, events(1), loader)
	hold := disk.HoldSyncs()
	defer hold.Release()
	first := numbered(t, p, 1, "first")
	<-hold.Waiting()
	repeat := numbered(t, p, 1, "repeat")
	_, err := repeat.Wait(cancelled())
	expect.Error(t, err, producer.ErrPending)
	expect.Equal(t, sequence(t, p), 0)
	hold.Release()
	expect.Error(t, outcome(t, repeat), producer.ErrDuplicate)
	expect.Equal(t, values(t, db, 0), []string{"first"})
	expect.OK(t, outcome(t, first))
}

func TestARepeatOfAFailedSendFails(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	p := newProducer(t, db, events(1), loader)
	resume := stall(t, db)
	numbered(t, p, 1, "first")
	repeat := numbered(t, p, 1, "repeat")
	disk.Inject(disktest.Fault{Ops: disktest.Sync, Suffix: disktest.WAL, Err: syscall.EIO})
	resume()
	expect.Error(t, outcome(t, repeat), syscall.EIO)
	expect.Equal(t, sequence(t, p), 0)
	expect.Error(t, p.Close(), syscall.EIO)
	_, err := producer.New(db, events(1), loader)
	expect.Error(t, err, syscall.EIO)
}

func TestALoadThatIsRepeatedAfterAnyCrashIsWrittenOnce(t *testing.T) {
	var lines []string
	for i := range 6 {
		lines = append(lines, strconv.Itoa(i))
	}
	load := func(p *textProducer) {
		for i, line := range lines {
			numbered(t, p, int64(i+1), line)
			if i%2 == 1 {
				expect.OK(t, p.Flush(t.Context()))
			}
		}
	}
	disk := disktest.New()
	p := newProducer(t, testdb.Healthy(t, store.Options{FS: disk}), events(1), loader)
	var mu sync.Mutex
	var crashes []*disktest.Disk
	stop := disk.Before(func(disktest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		crashes = append(crashes, disk.Crash(1, 0), disk.Crash(1, 100))
		return nil
	})
	load(p)
	stop()
	mu.Lock()
	defer mu.Unlock()
	reached := map[int64]bool{}
	for _, crashed := range append(crashes, disk.Crash(1, 0)) {
		db := testdb.Healthy(t, store.Options{FS: crashed})
		p := newProducer(t, db, events(1), loader)
		expect.Equal(t, sequence(t, p), stored(t, db))
		reached[sequence(t, p)] = true
		load(p)
		expect.Equal(t, values(t, db, 0), lines)
		expect.OK(t, db.Close())
	}
	if !reached[0] || !reached[2] || !reached[4] || !reached[6] {
		t.Errorf("the crashes left only the numbers %v", reached)
	}
}

func TestANameHasOneLiveProducerForEachTopic(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), loader)
	expect.OK(t, outcome(t, numbered(t, p, 7, "a")))
	_, err := producer.New(db, events(1), loader)
	expect.Error(t, err, streambed.ErrInUse, "loader")
	expect.Equal(t, sequence(t, newProducer(t, db, events(1), &producer.Options{Name: "load"})), 0)
	expect.Equal(t, sequence(t, newProducer(t, db, textTopic{Name: "other"}, loader)), 0)

	expect.OK(t, p.Close())
	expect.Equal(t, sequence(t, newProducer(t, db, events(1), loader)), 7)
	expect.OK(t, p.Close()) // must not free the name of its successor
	_, err = producer.New(db, events(1), loader)
	expect.Error(t, err, streambed.ErrInUse)
}

func TestARecreatedTopicHasNoNumbers(t *testing.T) {
	db := streambedtest.Open(t)
	old := newProducer(t, db, events(1), loader)
	expect.OK(t, outcome(t, numbered(t, old, 7, "old")))
	expect.OK(t, db.DeleteTopic(t.Context(), "events"))
	p := newProducer(t, db, events(1), loader)
	expect.OK(t, outcome(t, numbered(t, p, 1, "new")))
	_, err := old.EnqueueNumbered(t.Context(), 7, message{})
	expect.Error(t, err, streambed.ErrNotFound)
	_, err = old.Sequence()
	expect.Error(t, err, streambed.ErrNotFound)
	expect.Equal(t, values(t, db, 0), []string{"new"})
}

func TestNumbersThatAreRefused(t *testing.T) {
	db := streambedtest.Open(t)
	named := newProducer(t, db, events(1), loader)
	unnamed := newProducer(t, db, events(1), nil)
	for _, number := range []int64{-1, 0, 1<<62 + 1} {
		_, err := named.EnqueueNumbered(t.Context(), number, message{})
		expect.Error(t, err, streambed.ErrInvalid, "from 1")
	}
	_, err := named.EnqueueNumbered(t.Context(), 1)
	expect.Error(t, err, streambed.ErrInvalid, "at least one")
	_, err = unnamed.EnqueueNumbered(t.Context(), 1, message{})
	expect.Error(t, err, streambed.ErrInvalid, "Options.Name")
	_, err = unnamed.Sequence()
	expect.Error(t, err, streambed.ErrInvalid, "Options.Name")
	_, err = producer.New(db, events(1), &producer.Options{Name: strings.Repeat("n", 250)})
	expect.Error(t, err, streambed.ErrInvalid, "249")
}
