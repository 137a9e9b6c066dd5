package crashtest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streambedtest"
)

var (
	// A round's transaction notes itself in scheduleRounds, and schedules messages for the two alarms.
	scheduleRounds = topic{Name: "rounds"}
	alarms         = [2]topic{{Name: "even", Config: streambed.TopicConfig{Partitions: 2}}, {Name: "odd"}}
)

const alarmsPerRound = 6

// scheduleRound runs at minute n. Its messages are due in the reverse of the order in which it schedules
// them, within the minute. It also replaces a message that is due far ahead, and unschedules the last round's other one.
func scheduleRound(tx *streambed.Tx, n int) error {
	start := epoch.Add(time.Duration(n) * time.Minute)
	far := epoch.Add(time.Hour)
	err := scheduleRounds.Append(tx, "", fmt.Sprint(n))
	for i := alarmsPerRound; i > 0; i-- {
		id := fmt.Sprint(n, ".", i)
		err = errors.Join(err, alarms[i%2].Schedule(tx, id, start.Add(time.Duration(i)*time.Second), message{Key: id, Value: id}))
	}
	return errors.Join(err,
		alarms[0].Schedule(tx, "replaced", far, message{Value: fmt.Sprint("replaced-", n)}),
		alarms[1].Schedule(tx, fmt.Sprint("last-", n), far, message{Value: fmt.Sprint("last-", n)}),
		alarms[1].Unschedule(tx, fmt.Sprint("last-", n-1)))
}

// alarmsAfter returns what must be appended in the end, once so many rounds have been committed.
func alarmsAfter(rounds int) (values []string) {
	for n := range rounds {
		for i := 1; i <= alarmsPerRound; i++ {
			values = append(values, fmt.Sprint(n, ".", i))
		}
	}
	if rounds > 0 {
		values = append(values, fmt.Sprint("replaced-", rounds-1), fmt.Sprint("last-", rounds-1))
	}
	return values
}

// TestNoPowerCutLosesOrRepeatsAScheduledMessage cuts the power before each operation of some rounds of
// scheduling and appending. Whatever rounds are left must then have each of their messages appended once, in order.
func TestNoPowerCutLosesOrRepeatsAScheduledMessage(t *testing.T) {
	const rounds = 5
	type scheduleCut struct {
		disk         *disktest.Disk
		acknowledged int
	}
	var (
		mu           sync.Mutex
		cuts         []scheduleCut
		acknowledged atomic.Int64
	)
	disk := disktest.New()
	clock := streambedtest.NewClock(epoch)
	db, err := site{disk: disk}.open("/db", store.Options{Clock: clock, MemtableBytes: 256 << 10})
	expect.OK(t, err)
	stop := disk.Before(func(disktest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		before := int(acknowledged.Load())
		cuts = append(cuts, scheduleCut{disk.Crash(uint64(len(cuts)), 50*(len(cuts)%3)), before})
		return nil
	})
	for n := range rounds {
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return scheduleRound(tx, n) }))
		acknowledged.Add(1)
		clock.Advance(alarmsPerRound / 2 * time.Second)
		clock.Advance(time.Minute - alarmsPerRound/2*time.Second)
	}
	expect.OK(t, db.Close())
	stop()

	outcomes := map[int]bool{}
	for i, cut := range cuts {
		committed, appended := alarmsLeftOn(t, cut.disk)
		if committed < cut.acknowledged {
			t.Errorf("cut %d left %d rounds, and %d were acknowledged", i, committed, cut.acknowledged)
		}
		expect.Equal(t, strings.Join(appended, " "), strings.Join(alarmsAfter(committed), " "), fmt.Sprint("cut ", i))
		outcomes[committed] = true
	}
	expect.Equal(t, len(outcomes), rounds+1, "the numbers of rounds that the cuts left")
}

// alarmsLeftOn opens a disk when all is overdue, and returns how many rounds it has and what they have appended.
func alarmsLeftOn(t *testing.T, disk *disktest.Disk) (rounds int, appended []string) {
	clock := streambedtest.NewClock(epoch.Add(2 * time.Hour))
	db, err := site{disk: disk}.open("/db", store.Options{Clock: clock, MemtableBytes: 256 << 10})
	expect.OK(t, err)
	_, err = access.Engine(db).Scheduler().CatchUp(t.Context())
	expect.OK(t, err)
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		if r.Topic == scheduleRounds.Name {
			rounds++
		} else {
			appended = append(appended, string(r.Value))
		}
	}
	expect.OK(t, errors.Join(db.Verify(t.Context()), db.Close()))
	return rounds, appended
}
