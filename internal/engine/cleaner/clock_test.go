package cleaner_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/clock/clocktest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

const year = 365 * 24 * time.Hour

var (
	today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	epoch = time.Unix(20, 0)
)

// A stepFixture runs on the system clock of a machine, and its topic keeps records for an hour.
type stepFixture struct {
	*fixture
	*clocktest.Machine
}

func onMachine(t *testing.T, name string, now time.Time, test func(stepFixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := stepFixture{newFixture(t), clocktest.NewMachine(now)}
			f.start()
			f.create(log.Config{RetainFor: time.Hour})
			test(f)
		})
	})
}

func (f stepFixture) start() {
	f.Helper()
	db := access.Engine(testdb.Open(f, store.Options{FS: f.disk, Clock: f.Clock(), MemtableBytes: 1 << 20}))
	f.db = db
	f.topic, _ = db.Log().Topic("t")
}

// restart cuts the power, and steps the clock before it comes back.
func (f stepFixture) restart(step time.Duration) {
	f.Helper()
	f.disk = f.disk.Crash(0, 0)
	expect.OK(f, f.db.Close())
	f.Step(step)
	f.start()
}

func (f stepFixture) write(key string) { f.append(0, pair(key, "v")) }

// after lets some minutes pass, and checks the keys that are left.
func (f stepFixture) after(minutes int, want string) {
	f.Helper()
	<-time.After(time.Duration(minutes) * time.Minute)
	synctest.Wait()
	got := ""
	for _, r := range f.read(0) {
		got += string(r.Key)
	}
	if got != want {
		f.Fatalf("at %v the keys are %q, want %q", f.Now().UTC(), got, want)
	}
}

func TestAPassingStepOfTheClockChangesNoAge(t *testing.T) {
	for _, step := range []time.Duration{year, -year, 20 * time.Minute, -40 * year} {
		onMachine(t, step.String(), today, func(f stepFixture) {
			f.write("a")
			f.after(5, "a")
			f.Step(step)
			f.write("b")
			f.after(9, "ab")
			f.compact()
			f.Step(-step)
			f.write("c")
			f.after(45, "abc")
			f.after(2, "bc")
			f.restart(0)
			f.after(5, "c")
			f.after(9, "")
		})
	}
}

func TestAPassingStepExpiresNoTombstoneAndEndsNoLag(t *testing.T) {
	onMachine(t, "compacted", today, func(f stepFixture) {
		expect.OK(f, f.db.Log().Configure(f.Context(), "t", func(c *log.Config) {
			*c = log.Config{Compact: true, MinCompactionLag: time.Hour}
		}))
		f.append(0, pair("a", "1"), log.Entry{Key: []byte("a")})
		f.Step(year)
		f.compact()
		f.after(9, "aa")
		f.Step(-year)
		f.after(55, "a")
		f.after(24*60, "")
	})
}

func TestSleepAgesOnlyWhatCameBefore(t *testing.T) {
	onMachine(t, "open", today, func(f stepFixture) {
		f.write("a")
		f.Step(8 * time.Hour)
		f.write("b")
		f.after(9, "ab")
		f.after(2, "b")
		f.restart(0)
		f.after(48, "b")
		f.after(2, "")
	})
	onMachine(t, "closed before it is believed", today, func(f stepFixture) {
		f.write("a")
		f.Step(8 * time.Hour)
		f.write("b")
		f.after(5, "ab")
		f.restart(0)
		f.after(54, "b")
		f.after(2, "")
	})
	onMachine(t, "idle", today, func(f stepFixture) {
		f.write("a")
		f.after(1, "a")
		f.Step(8 * time.Hour)
		f.after(11, "")
	})
	onMachine(t, "closed", today, func(f stepFixture) {
		f.write("a")
		f.restart(8 * time.Hour)
		f.after(1, "")
	})
}

func TestRecordsDoNotAgeByACorrection(t *testing.T) {
	for _, boot := range []time.Time{epoch, time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		onMachine(t, "open", boot, func(f stepFixture) {
			f.write("a")
			f.after(20, "a")
			f.Step(today.Sub(f.Now()))
			f.write("b")
			f.after(15, "ab")
			f.restart(0)
			f.after(24, "ab")
			f.after(2, "b")
			f.after(20, "")
		})
		onMachine(t, "closed", boot, func(f stepFixture) {
			f.write("a")
			f.restart(today.Sub(f.Now()))
			f.after(40, "a")
			f.restart(0)
			f.after(19, "a")
			f.after(2, "")
		})
	}
	for _, behind := range []time.Duration{today.Sub(epoch), year, 3 * time.Hour} {
		onMachine(t, "after good records", today, func(f stepFixture) {
			f.write("a")
			f.after(20, "a")
			f.restart(-behind)
			f.write("b")
			f.after(5, "ab")
			f.Step(behind)
			f.after(34, "ab")
			f.after(2, "b")
			f.restart(0)
			f.after(18, "b")
			f.after(2, "")
		})
	}
}

func TestRetentionGoesOnWhileTheClockStaysIn1970(t *testing.T) {
	onMachine(t, "1970", today, func(f stepFixture) {
		f.write("a")
		f.restart(epoch.Sub(today))
		f.after(10, "a")
		f.write("b")
		f.after(49, "ab")
		f.after(2, "b")
		f.after(10, "")
	})
}

func TestRetentionRecoversFromTheFuture(t *testing.T) {
	onMachine(t, "open", today.Add(year), func(f stepFixture) {
		f.write("a")
		f.Step(-year)
		f.after(30, "a")
		f.write("b")
		f.after(29, "ab")
		f.after(12, "b")
		f.after(20, "")
	})
	onMachine(t, "closed", today.Add(year), func(f stepFixture) {
		f.write("a")
		f.restart(-year)
		f.after(40, "a")
		f.restart(0)
		f.after(19, "a")
		f.after(2, "")
	})
}

// Format 1 has arrivals, and no history of the clock.
func TestRetentionPassesWrongArrivalsThatNoHistoryExplains(t *testing.T) {
	for _, wrong := range []time.Time{today.Add(year), epoch} {
		onMachine(t, wrong.String(), today, func(f stepFixture) {
			arrive := func(key string, at time.Time) {
				a := f.topic.NewAppend()
				a.Add(0, new(pair(key, "v")))
				a.Seal()
				expect.OK(f, f.db.Store().Commit(f.Context(), store.Funcs{OnApply: func(w *store.Writer) {
					w.Time = at.UnixMilli()
					w.Delete(append(keyspace.Meta.Key(), "clock"...))
				}}, a))
			}
			f.db.Cleaner().Stop()
			arrive("a", wrong)
			arrive("b", wrong)
			arrive("c", today.Add(-50*time.Minute))
			arrive("d", today.Add(-50*time.Minute))
			arrive("e", wrong)
			f.restart(0)
			f.after(9, "abcde")
			f.after(2, "e")
			f.restart(0)
			f.after(48, "e")
			f.after(2, "")
		})
	}
}

func TestAClockOfOnesOwnIsBelievedAtOnce(t *testing.T) {
	inBackground(t, log.Config{RetainFor: time.Hour}, func(f *fixture) {
		left := func(want int) {
			f.Helper()
			if got := len(f.read(0)); got != want {
				f.Fatalf("%d records are left, want %d", got, want)
			}
		}
		f.append(0, pair("a", "1"))
		f.advance(50 * year)
		left(0)

		f.append(0, pair("from the future", "1"))
		f.advance(-50 * year)
		f.append(0, pair("b", "1"))
		f.advance(59 * time.Minute)
		left(2)
		f.advance(time.Minute)
		left(0)

		f.append(0, pair("c", "1"))
		f.advance(-year)
		f.compact()
		f.advance(year - time.Minute)
		left(1)
	})
}

func TestRecordsDoNotAgeByACorrectionInSteps(t *testing.T) {
	const day = 24 * time.Hour
	onMachine(t, "7 days and 3", today, func(f stepFixture) {
		f.write("a")
		f.restart(-10 * day)
		f.write("b")
		f.Step(7 * day)
		f.after(12, "ab")
		f.write("c")
		f.Step(3 * day)
		f.after(12, "abc")
		f.after(80, "")
	})
}
