package streams_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/clock/clocktest"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
)

const aYear = 365 * 24 * time.Hour

// A steppedDB is a database on a machine whose system clock the test steps.
type steppedDB struct {
	*testing.T
	*clocktest.Machine
	disk *disktest.Disk
	db   *streambed.DB

	shape       counterShape
	finalChecks []func() // of the counters that are running
}

var steppedInput = topic[string, string]("stepped", 2)

func onMachine(t *testing.T, name string, test func(*steppedDB)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &steppedDB{T: t, Machine: clocktest.NewMachine(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), disk: disktest.New()}
			s.open()
			test(s)
		})
	})
}

func (s *steppedDB) open() {
	s.db = testdb.Open(s, store.Options{FS: s.disk, Clock: s.Clock()})
}

// restart cuts the power, and steps the clock before it comes back.
func (s *steppedDB) restart(step time.Duration) {
	s.disk = s.disk.Crash(0, 0)
	expect.OK(s, s.db.Close())
	s.finalChecks = nil
	s.Step(step)
	s.open()
}

// write sends a record with a default timestamp each second, to the partitions in turn.
func (s *steppedDB) write(records int) {
	for i := range records {
		send(s, s.db, steppedInput, message{Key: "k", Value: "v", To: partition.At(i % 2)})
		<-time.After(time.Second)
	}
}

// A counterShape is a way to count that must not change the total.
type counterShape struct {
	// through reads by way of a topic of the application's own, which keeps the timestamps.
	through bool
	// final also writes each window's result, which lets the watermark make records late.
	final bool
}

// withCounters is onMachine for each shape. It ends by having the running counters close all their windows.
func withCounters(t *testing.T, name string, test func(*steppedDB)) {
	for _, shape := range []counterShape{{false, false}, {false, true}, {true, false}, {true, true}} {
		onMachine(t, fmt.Sprintf("%s/%+v", name, shape), func(s *steppedDB) {
			s.shape = shape
			test(s)
			for _, check := range s.finalChecks {
				check()
			}
		})
	}
}

// counter starts an application that counts by the minute, and returns how to ask for its total.
func (s *steppedDB) counter(name string) (total func() int64) {
	topology := streams.New(name)
	in := streams.From(topology, steppedInput)
	if s.shape.through {
		through := topic[string, string](name+"-through", 1)
		in.To(through)
		in = streams.From(topology, through)
	}
	counts := streams.Window(in.GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts")
	results := topic[string, int64](name+"-results", 1)
	if s.shape.final {
		streams.SelectKey(counts.Final(), func(w streams.Windowed[string], _ int64) string { return windowName(w) }).To(results)
	}
	app := start(s, s.db, topology, &streams.Options{AdvanceIdleAfter: time.Minute})
	if s.shape.final {
		s.finalChecks = append(s.finalChecks, func() {
			expect.OK(s, app.AdvanceTo(s.Context(), s.Now().Add(2*aYear)))
			var got []string
			for _, r := range scan(s, s.db, results) {
				got = append(got, fmt.Sprint(r.Key, "=", r.Value))
			}
			want := strings.Fields(rows(s, app, counts))
			slices.Sort(got)
			slices.Sort(want)
			expect.Equal(s, got, want, "one final result for each window of "+name)
		})
	}
	return func() (sum int64) {
		expect.OK(s, app.CatchUp(s.Context()))
		for row, err := range counts.All(app) {
			expect.OK(s, err)
			sum += row.Value
		}
		return sum
	}
}

func TestAPassingStepOfTheClockClosesNoWindow(t *testing.T) {
	for _, step := range []time.Duration{aYear, 30 * time.Minute, 70 * time.Second} {
		withCounters(t, step.String(), func(s *steppedDB) {
			live := s.counter("live")
			s.write(10)
			s.Step(step)
			stamped := s.Now()
			s.write(1)
			s.Step(-step)
			s.write(90)
			expect.Equal(s, live(), 101, "live")
			expect.Equal(s, scan(s, s.db, steppedInput)[5].Time.UnixMilli(), stamped.UnixMilli(), "the timestamp")

			s.restart(0)
			expect.Equal(s, s.counter("soon")(), 101, "replayed")
			s.restart(2 * aYear)
			expect.Equal(s, s.counter("later")(), 101, "replayed when that time has come")
		})
	}
}

func TestAnApplicationCarriesOnAfterSleep(t *testing.T) {
	withCounters(t, "8 hours", func(s *steppedDB) {
		live := s.counter("live")
		s.write(2)
		s.Step(8 * time.Hour)
		send(s, s.db, steppedInput, message{Key: "k", Value: "v", Time: s.Now()})
		s.write(2)
		expect.Equal(s, live(), 5, "at once")
		<-time.After(11 * time.Minute)
		s.write(2)
		expect.Equal(s, live(), 7, "later")
	})
}

func TestWindowsRecoverWhenTheClockDoes(t *testing.T) {
	for _, step := range []time.Duration{aYear, 50 * time.Minute} {
		withCounters(t, "ahead for long", func(s *steppedDB) {
			live := s.counter("live")
			s.write(2)
			s.Step(step)
			<-time.After(15 * time.Minute)
			s.write(2)
			s.Step(-step)
			<-time.After(11 * time.Minute)
			s.write(10)
			expect.Equal(s, live(), 14, "live")
			<-time.After(25 * time.Minute)
			s.write(10)
			expect.Equal(s, live(), 24, "at the time that the smaller step had shown")
			s.restart(2 * aYear)
			expect.Equal(s, s.counter("later")(), 24, "replayed")
		})
	}
	for _, step := range []time.Duration{aYear, -60 * aYear} {
		withCounters(t, "wrong at a start", func(s *steppedDB) {
			for i, step := range []time.Duration{0, step, -step} {
				if s.shape.final {
					<-time.After(time.Minute) // a clock that is ahead at a start is believed, and a window has only one final result
				}
				s.restart(step)
				live := s.counter("live")
				s.write(4)
				expect.Equal(s, live(), int64(4*(i+1)), "live")
			}
		})
	}
}

func TestAnOpenWhoseClockIsBehindReopensNoWindow(t *testing.T) {
	for step, writes := range map[time.Duration]int{2 * time.Hour: 1, 60 * aYear: 0} {
		withCounters(t, step.String(), func(s *steppedDB) {
			began := s.Now()
			live := s.counter("live")
			s.write(1)
			<-time.After(2 * time.Hour)
			s.write(1)
			expect.Equal(s, live(), 2, "before")

			s.restart(-step)
			live = s.counter("live")
			s.write(writes) // into the first window
			expect.Equal(s, live(), 2, "while it is behind")
			s.restart(step)
			live = s.counter("live")
			send(s, s.db, steppedInput, message{Key: "k", Value: "late", Time: began})
			expect.Equal(s, live(), 2, "after a late record")
		})
	}
}

func TestAPassingStepHoldsNoKeyInSuppression(t *testing.T) {
	onMachine(t, "a year", func(s *steppedDB) {
		topology := streams.New("app")
		streams.From(topology, steppedInput).ToTable("latest").Suppress("held", 5*time.Second).ToStream().To(output)
		app := start(s, s.db, topology, nil)
		s.Step(aYear)
		s.write(1)
		s.Step(-aYear)
		s.write(7)
		expect.OK(s, app.CatchUp(s.Context()))
		// The first record's partition has no time to count a limit from, so it passes at once.
		released := scan(s, s.db, output)
		expect.Equal(s, len(released), 2, "released")
		expect.Equal(s, released[1].Time.Year(), 2030, "the year of the second")
	})
}

func TestAWindowThatAWrongClockClosedGetsItsWholeResult(t *testing.T) {
	onMachine(t, "a year ahead", func(s *steppedDB) {
		topology := streams.New("app")
		counts := streams.Window(streams.From(topology, steppedInput).GroupByKey(), streams.Tumbling(time.Minute, 0)).Count("counts")
		streams.SelectKey(counts.Final(), func(w streams.Windowed[string], _ int64) string { return w.Start.Format("2006") }).To(totals)
		var app *streams.App
		for _, step := range []time.Duration{0, aYear, -aYear} {
			s.restart(step)
			app = start(s, s.db, topology, nil)
			s.write(4)
			expect.OK(s, app.CatchUp(s.Context()))
		}
		expect.OK(s, app.AdvanceTo(s.Context(), s.Now().Add(time.Hour)))
		var results []string
		for _, r := range scan(s, s.db, totals) {
			results = append(results, fmt.Sprint(r.Key, "=", r.Value))
		}
		expect.Equal(s, results, []string{"2030=4", "2030=8"}, "final results")
	})
}
