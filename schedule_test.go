package streambed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/clock/clocktest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
)

type reminder = streambed.Message[string, string]

var (
	reminderTopic = streambed.Topic[string, string]{Name: "reminders"}
	scheduleEpoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// A scheduleTest is a database on a simulated disk, with a manual clock.
type scheduleTest struct {
	*testing.T
	clock *streambedtest.Clock
	disk  *disktest.Disk
	db    *streambed.DB
}

func newScheduleTest(t *testing.T) *scheduleTest {
	s := &scheduleTest{T: t, clock: streambedtest.NewClock(scheduleEpoch), disk: disktest.New()}
	s.db = testdb.Open(t, store.Options{FS: s.disk, Clock: s.clock})
	return s
}

func (s *scheduleTest) reopen(closedFor time.Duration) {
	expect.OK(s, s.db.Close())
	s.clock.Advance(closedFor)
	s.db = testdb.Open(s, store.Options{FS: s.disk, Clock: s.clock})
}

func (s *scheduleTest) update(build func(*streambed.Tx) error) {
	s.Helper()
	expect.OK(s, s.db.Update(s.Context(), build))
}

func (s *scheduleTest) schedule(id string, after time.Duration, m reminder) {
	s.Helper()
	s.update(func(tx *streambed.Tx) error { return reminderTopic.Schedule(tx, id, s.clock.Now().Add(after), m) })
}

func (s *scheduleTest) configure(edit func(*streambed.TopicConfig)) {
	s.Helper()
	expect.OK(s, s.db.ConfigureTopic(s.Context(), reminderTopic.Name, edit))
}

// expectValues checks the values of all topics' records, in the one order.
func (s *scheduleTest) expectValues(want string) {
	s.Helper()
	expect.Equal(s, strings.Join(allValues(s.T, s.db), " "), want)
	expect.OK(s, s.db.Verify(s.Context()))
}

func allValues(t *testing.T, db *streambed.DB) (values []string) {
	t.Helper()
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		values = append(values, string(r.Value))
	}
	return values
}

func scheduleStats(t *testing.T, db *streambed.DB, topic string) streambed.ScheduleStats {
	t.Helper()
	stats, err := db.Stats()
	expect.OK(t, err)
	for _, s := range stats.Topics {
		if s.Name == topic {
			return s.Scheduled
		}
	}
	return streambed.ScheduleStats{}
}

func (s *scheduleTest) stats() streambed.ScheduleStats {
	return scheduleStats(s.T, s.db, reminderTopic.Name)
}

func TestAScheduledMessageIsAppendedOnceWhenItIsDue(t *testing.T) {
	s := newScheduleTest(t)
	s.schedule("c", 300*time.Hour, reminder{Value: "c"})
	s.schedule("b", 2*time.Hour, reminder{Value: "b"})
	s.schedule("a", time.Hour, reminder{Value: "a"})
	expect.Equal(t, s.stats(), streambed.ScheduleStats{Waiting: 3, Next: scheduleEpoch.Add(time.Hour)})
	s.clock.Advance(time.Hour - time.Millisecond)
	s.expectValues("")
	s.clock.Advance(time.Millisecond)
	s.expectValues("a")

	s.reopen(2 * time.Hour)
	s.clock.Advance(1)
	s.expectValues("a b")
	s.clock.Advance(1000 * time.Hour)
	s.reopen(time.Hour)
	s.clock.Advance(1)
	s.expectValues("a b c")
	expect.Equal(t, s.stats(), streambed.ScheduleStats{})
}

func TestAMessageComesAtItsNanosecond(t *testing.T) {
	s := newScheduleTest(t)
	s.clock.Advance(300 * time.Microsecond)
	s.schedule("b", time.Second+2, reminder{Value: "b"})
	s.schedule("a", time.Second+1, reminder{Value: "a"})
	s.clock.Advance(time.Second)
	s.expectValues("")
	s.clock.Advance(1)
	s.expectValues("a")
	s.clock.Advance(1)
	s.expectValues("a b")
}

func TestAdvanceAppendsAMessageAsSoonAsItsCommitIsVisible(t *testing.T) {
	s := newScheduleTest(t)
	for range 300 {
		var scheduling sync.WaitGroup
		scheduling.Go(func() { s.schedule("id", time.Hour, reminder{}) })
		for s.stats().Waiting == 0 {
			runtime.Gosched()
		}
		s.clock.Advance(time.Hour)
		expect.Equal(t, s.stats().Waiting, 0)
		scheduling.Wait()
	}
}

func TestAScheduledMessageKeepsAllItsFields(t *testing.T) {
	s := newScheduleTest(t)
	given := scheduleEpoch.Add(-time.Hour)
	headers := []streambed.Header{{Key: "nil"}, {Key: "empty", Value: []byte{}}, {Key: "full", Value: []byte("x")}}
	messages := []reminder{{Key: "k", Value: "v", Time: given, Headers: headers}, {NoKey: true}, {Tombstone: true}}
	for i, m := range messages {
		s.schedule(fmt.Sprint(i), time.Minute, m)
	}
	s.clock.Advance(time.Hour)
	records, err := testdb.Collect(reminderTopic.Scan(t.Context(), s.db, streambed.Position{}))
	expect.OK(t, err)
	expect.Equal(t, len(records), len(messages))
	messages[1].Time = s.clock.Now()
	messages[2].Time = s.clock.Now()
	for i, r := range records {
		expect.Equal(t, r.Message, messages[i])
	}
}

func TestScheduleRefusesWhatItCouldNotAppend(t *testing.T) {
	s := newScheduleTest(t)
	strict := streambed.Topic[string, string]{Name: "strict", Config: streambed.TopicConfig{Compact: true, MaxRecordBytes: 8}}
	due := scheduleEpoch.Add(time.Hour)
	for _, c := range []struct {
		id     string
		due    time.Time
		m      reminder
		kind   error
		phrase string
	}{
		{"", due, reminder{}, streambed.ErrInvalid, "id is empty"},
		{strings.Repeat("x", 1025), due, reminder{}, streambed.ErrTooLarge, "limit of 1024"},
		{"id", time.Time{}, reminder{}, streambed.ErrInvalid, "is zero"},
		{"id", time.Unix(due.UnixMilli(), 0), reminder{}, streambed.ErrInvalid, "check its unit"},
		{"id", due, reminder{Value: "far too long"}, streambed.ErrTooLarge, "MaxRecordBytes"},
		{"id", due, reminder{NoKey: true}, streambed.ErrInvalid, "needs a key"},
		{"id", due, reminder{To: partition.At(3)}, streambed.ErrInvalid, "partition"},
	} {
		err := s.db.Update(t.Context(), func(tx *streambed.Tx) error {
			expect.OK(t, strict.Schedule(tx, strings.Repeat("x", 1024), due, reminder{}))
			_ = strict.Schedule(tx, c.id, c.due, c.m)
			return nil
		})
		expect.Error(t, err, c.kind, c.phrase)
	}
	expect.Equal(t, scheduleStats(t, s.db, strict.Name), streambed.ScheduleStats{})
	expect.Error(t, strict.Schedule(nil, "id", due, reminder{}), streambed.ErrInvalid)
	expect.Error(t, strict.Unschedule(nil, "id"), streambed.ErrInvalid)
}

func TestSchedulingRecordsTheWritersTypes(t *testing.T) {
	type mail struct{ To string }
	type other struct{ To int }
	s := newScheduleTest(t)
	mails, others := streambed.Topic[string, mail]{Name: "mails"}, streambed.Topic[string, other]{Name: "mails"}
	s.update(func(tx *streambed.Tx) error {
		return mails.Schedule(tx, "id", scheduleEpoch.Add(time.Hour), streambed.Message[string, mail]{Value: mail{"ada"}})
	})
	s.reopen(0)
	expect.Error(t, testdb.TryWrite(t, s.db, others, streambed.Message[string, other]{}), streambed.ErrInvalid, "do not fit")
	err := s.db.Update(t.Context(), func(tx *streambed.Tx) error {
		return others.Schedule(tx, "id", scheduleEpoch, streambed.Message[string, other]{})
	})
	expect.Error(t, err, streambed.ErrInvalid, "do not fit")
	s.clock.Advance(time.Hour)
	records, err := testdb.Collect(mails.Scan(t.Context(), s.db, streambed.Position{}))
	expect.OK(t, err)
	expect.Equal(t, records[0].Value, mail{"ada"})
}

func TestAScheduledMessageIsPlacedAmongThePartitionsThatItsTopicThenHas(t *testing.T) {
	s := newScheduleTest(t)
	const key = "ada"
	s.schedule("hashed", time.Hour, reminder{Key: key})
	s.schedule("chosen", time.Hour, reminder{Key: key, To: partition.At(0)})
	expect.OK(t, s.db.AddPartitions(t.Context(), reminderTopic.Name, 50))
	s.clock.Advance(time.Hour)
	records, err := testdb.Collect(s.db.ReadAll(t.Context(), streambed.Seq{}))
	expect.OK(t, err)
	hashed := partition.Hash([]byte(key), 50)
	expect.Equal(t, hashed != 0, true)
	expect.Equal(t, []int{records[0].Partition, records[1].Partition}, []int{hashed, 0})
}

func TestAMessageThatItsTopicRefusesIsKeptAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduleTest(t)
		s.schedule("long", 1*time.Minute, reminder{Value: "long-value"})
		s.schedule("keyless", 2*time.Minute, reminder{NoKey: true, Value: "n"})
		s.schedule("dropped", 3*time.Minute, reminder{Value: "also-long"})
		s.schedule("fine", 4*time.Minute, reminder{Key: "f", Value: "f"})
		s.configure(func(c *streambed.TopicConfig) { c.MaxRecordBytes, c.Compact = 4, true })
		s.clock.Advance(time.Hour)
		s.reopen(0)
		synctest.Wait()
		s.expectValues("f")
		expect.Equal(t, s.stats().Blocked, 3)
		expect.Error(t, s.stats().Err, streambed.ErrTooLarge, `message "long" is blocked`, "raise TopicConfig.MaxRecordBytes")

		s.update(func(tx *streambed.Tx) error { return reminderTopic.Unschedule(tx, "dropped") })
		s.configure(func(c *streambed.TopicConfig) { c.MaxRecordBytes = 0 })
		synctest.Wait()
		s.expectValues("f long-value")
		expect.Error(t, s.stats().Err, streambed.ErrInvalid, `"keyless"`, "needs a key")

		s.schedule("keyless", 0, reminder{Key: "k", Value: "replaced"})
		synctest.Wait()
		s.expectValues("f long-value replaced")
		expect.Equal(t, s.stats(), streambed.ScheduleStats{})
	})
}

func TestAMirrorTakesScheduledMessagesOnlyOnceItIsPromoted(t *testing.T) {
	s := newScheduleTest(t)
	s.schedule("early", time.Minute, reminder{Value: "early"})
	mirror, err := access.Engine(s.db).Log().Mirror(t.Context(), topiclog.Declaration{Name: reminderTopic.Name}, "source")
	expect.OK(t, err)
	err = s.db.Update(t.Context(), func(tx *streambed.Tx) error { return reminderTopic.Schedule(tx, "late", scheduleEpoch, reminder{}) })
	expect.Error(t, err, streambed.ErrReadOnly, "mirrors")
	s.clock.Advance(time.Hour)
	expect.Error(t, s.stats().Err, streambed.ErrReadOnly, "promote")

	expect.OK(t, mirror.Promote(t.Context()))
	_, err = access.Engine(s.db).Scheduler().CatchUp(t.Context())
	expect.OK(t, err)
	s.expectValues("early")
}

func TestAReadOnlyDatabaseShowsWhatIsOverdue(t *testing.T) {
	s := newScheduleTest(t)
	s.schedule("id", time.Minute, reminder{Value: "v"})
	expect.OK(t, s.db.Close())
	s.db = testdb.Open(t, store.Options{FS: s.disk, Clock: s.clock, ReadOnly: true})
	s.clock.Advance(time.Hour)
	s.expectValues("")
	expect.Equal(t, s.stats(), streambed.ScheduleStats{Waiting: 1, Next: scheduleEpoch.Add(time.Minute), Overdue: 59 * time.Minute})
	err := s.db.Update(t.Context(), func(tx *streambed.Tx) error { return reminderTopic.Unschedule(tx, "id") })
	expect.Error(t, err, streambed.ErrReadOnly)
}

func TestABackupAppendsItsScheduledMessagesAndIsStillNotCleaned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduleTest(t)
		testdb.Write(t, s.db, reminderTopic, reminder{Value: "old"})
		s.configure(func(c *streambed.TopicConfig) { c.RetainFor = time.Hour })
		s.schedule("id", time.Minute, reminder{Value: "due"})
		expect.OK(t, s.db.Backup(t.Context(), "/backup"))
		expect.OK(t, s.db.Close())
		s.clock.Advance(100 * time.Hour)

		var err error
		s.db, err = testdb.Try(t, "/backup", store.Options{FS: s.disk, Clock: s.clock})
		expect.OK(t, err)
		time.Sleep(time.Minute)
		s.expectValues("old due")
	})
}

func TestSchedulesFollowTheSystemClockThroughSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := clocktest.NewMachine(scheduleEpoch)
		db := testdb.Healthy(t, store.Options{Memory: true, Clock: machine.Clock()})
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(
				reminderTopic.Schedule(tx, "a", scheduleEpoch.Add(time.Minute), reminder{Value: "a"}),
				reminderTopic.Schedule(tx, "b", scheduleEpoch.Add(48*time.Hour), reminder{Value: "b"}),
				reminderTopic.Schedule(tx, "c", scheduleEpoch.Add(50*time.Hour), reminder{Value: "c"}))
		}))
		after := func(d time.Duration, want string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			expect.Equal(t, strings.Join(allValues(t, db), " "), want)
		}
		after(time.Minute-time.Millisecond, "")
		after(time.Millisecond, "a")

		machine.Step(1000 * time.Hour) // which does not last
		after(time.Minute, "a")
		machine.Step(-1000 * time.Hour)
		after(time.Minute, "a")

		machine.Step(49 * time.Hour)
		after(clock.TrustAfter+time.Minute, "a b")
		machine.Step(-3 * time.Hour)
		after(scheduleEpoch.Add(50*time.Hour).Sub(machine.Now())-time.Second, "a b")
		after(time.Second, "a b c")
	})
}

func TestAWorkerCanScheduleItsNextRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		testdb.Write(t, db, reminderTopic, reminder{Value: "00:00"})
		again := func(_ context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
			due := r.Time.Add(time.Hour)
			return reminderTopic.Schedule(tx, "hourly", due, reminder{Value: due.Format("15:04")})
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour+time.Minute)
		defer cancel()
		expect.Error(t, consumer.Work(ctx, db, reminderTopic, "hourly", again, nil), context.DeadlineExceeded)
		expect.Equal(t, allValues(t, db), []string{"00:00", "01:00", "02:00", "03:00"})
	})
}

// A countingClock counts the timers that are set on it.
type countingClock struct {
	*streambedtest.Clock
	mu     sync.Mutex
	timers int
}

func (c *countingClock) AfterFunc(d time.Duration, f func()) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timers++
	return c.Clock.AfterFunc(d, f)
}

func TestADatabaseWithNothingScheduledSetsNoTimerAndMakesNoCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &countingClock{Clock: streambedtest.NewClock(scheduleEpoch)}
		s := &scheduleTest{T: t, clock: c.Clock, db: testdb.Healthy(t, store.Options{Memory: true, Clock: c, NoCleaning: true})}
		s.schedule("appended", time.Minute, reminder{})
		s.schedule("unscheduled", 100*time.Hour, reminder{})
		s.clock.Advance(time.Minute)
		s.update(func(tx *streambed.Tx) error { return reminderTopic.Unschedule(tx, "unscheduled") })
		synctest.Wait()
		timers, commit := c.timers, access.Engine(s.db).Store().Visible()
		for range 200 {
			s.clock.Advance(time.Hour)
		}
		synctest.Wait()
		expect.Equal(t, c.timers, timers)
		expect.Equal(t, access.Engine(s.db).Store().Visible(), commit)
	})
}

// Each round makes a message due while another goroutine replaces it. Whichever wins, the
// replacement is appended, and the original at most once and before it.
func TestAReplacementThatRacesWithDelivery(t *testing.T) {
	s := newScheduleTest(t)
	const rounds = 200
	for i := range rounds {
		s.schedule("id", time.Second, reminder{Value: fmt.Sprintf("%03d-first", i)})
		due := s.clock.Now().Add(2 * time.Second)
		var racing sync.WaitGroup
		racing.Go(func() { s.clock.Advance(time.Second) })
		s.update(func(tx *streambed.Tx) error {
			return reminderTopic.Schedule(tx, "id", due, reminder{Value: fmt.Sprintf("%03d-second", i)})
		})
		racing.Wait()
		s.clock.Advance(time.Second)
	}
	seconds, previous := 0, ""
	for _, value := range allValues(t, s.db) {
		if value <= previous {
			t.Fatalf("%s follows %s", value, previous)
		}
		previous = value
		seconds += strings.Count(value, "second")
	}
	expect.Equal(t, seconds, rounds)
	expect.OK(t, s.db.Verify(t.Context()))
}

func TestEraseLeavesNoScheduledMessageOrIDInAnyFile(t *testing.T) {
	dir := t.TempDir()
	s := &scheduleTest{T: t, clock: streambedtest.NewClock(scheduleEpoch)}
	open := func() {
		var err error
		s.db, err = testdb.Try(t, dir, store.Options{Clock: s.clock})
		expect.OK(t, err)
	}
	filesHave := func(text string) bool {
		for _, data := range testdb.Files(t, dir) {
			if bytes.Contains([]byte(data), []byte(text)) {
				return true
			}
		}
		return false
	}
	open()
	for _, fate := range []string{"appended", "unscheduled", "replaced", "waiting"} {
		s.schedule(fate+"-SECRET", time.Hour, reminder{Key: "SECRET-key", Value: "SECRET-value"})
	}
	s.schedule("blocked-SECRET", time.Minute, reminder{Key: "SECRET-key", Value: strings.Repeat("SECRET", 20)})
	s.schedule("other", time.Hour, reminder{Key: "bob", Value: "kept"})
	expect.OK(t, s.db.Close()) // which moves them into a table
	open()
	s.configure(func(c *streambed.TopicConfig) { c.MaxRecordBytes = 100 })
	s.schedule("appended-SECRET", time.Minute, reminder{Key: "SECRET-key"})
	s.schedule("replaced-SECRET", 2*time.Hour, reminder{Key: "SECRET-key"})
	s.update(func(tx *streambed.Tx) error { return reminderTopic.Unschedule(tx, "unscheduled-SECRET") })
	s.clock.Advance(time.Minute)
	expect.Equal(t, filesHave("SECRET"), true)

	var report streambed.ErasureReport
	expect.OK(t, reminderTopic.Erase(t.Context(), s.db, "SECRET-key", streambed.ReportTo(&report)))
	expect.Equal(t, report.Records, 4)
	expect.Equal(t, filesHave("SECRET"), false)
	expect.Equal(t, s.stats(), streambed.ScheduleStats{Waiting: 1, Next: scheduleEpoch.Add(time.Hour)})
	s.clock.Advance(10 * time.Hour)
	s.expectValues("kept")
}

func TestEraseReachesMessagesThatAreAppendedMeanwhile(t *testing.T) {
	s := newScheduleTest(t)
	s.update(func(tx *streambed.Tx) error {
		for i := range 2000 {
			_ = reminderTopic.Schedule(tx, fmt.Sprint(i), scheduleEpoch.Add(time.Second), reminder{Key: "ada", Value: "x"})
		}
		return nil
	})
	var racing sync.WaitGroup
	racing.Go(func() { s.clock.Advance(time.Second) })
	var report streambed.ErasureReport
	expect.OK(t, reminderTopic.Erase(t.Context(), s.db, "ada", streambed.ReportTo(&report)))
	racing.Wait()
	s.expectValues("")
	expect.Equal(t, report.Records, 2000)
}
