package cleaner_test

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
)

func TestStatsNameEachHolder(t *testing.T) {
	f := onDemand(t, log.Config{Compact: true})
	random := rand.New(rand.NewPCG(1, 2))
	began := f.clock.Now()
	for range 10 {
		f.append(0, log.Entry{Key: []byte("k"), Value: testdb.Noise(random.Uint64(), 10_000)})
		f.clock.Advance(time.Hour)
	}
	f.hold(0, 6)
	// A push of format 1 has only the flag on its offset, which a reset keeps.
	expect.OK(f, f.db.Store().Commit(t.Context(), f.db.Groups().Commit("push-cluster", []group.Offset{{Topic: f.topic, Next: 1, Pushed: true}})))
	expect.OK(f, f.db.Groups().Reset(t.Context(), "push-cluster", f.topic, log.AtOffset(3), nil))
	expect.OK(f, f.db.Groups().Reset(t.Context(), "push-notices", f.topic, log.Earliest(), nil))
	f.crash()
	f.compact()
	release, err := f.db.Groups().Reserve("app")
	expect.OK(f, err)
	defer release()

	stats, err := f.public.Stats()
	expect.OK(f, err)
	want := []streambed.Holder{
		{Name: "app", Kind: "application", Topic: "t", Running: true, Offsets: 4, Since: began.Add(6 * time.Hour), Release: "streams.Reset"},
		{Name: "push-cluster", Kind: "push", Topic: "t", Offsets: 7, Since: began.Add(3 * time.Hour), Release: "DB.DeleteGroup"},
	}
	if len(stats.Holders) != len(want) {
		t.Fatalf("the holders are %+v", stats.Holders)
	}
	for i, got := range stats.Holders {
		if perRecord := got.Bytes / want[i].Offsets; perRecord < 10_000 || perRecord > 10_200 || !strings.Contains(got.Release, want[i].Release) {
			t.Errorf("%s holds %d bytes, and is released by %q", got.Name, got.Bytes, got.Release)
		}
		got.Bytes = 0
		got.Release = want[i].Release
		if got != want[i] {
			t.Errorf("got %+v, want %+v", got, want[i])
		}
	}
}

func TestTheLogNamesAHolderOnceADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged bytes.Buffer
		f := newFixture(t)
		f.background = true
		f.logger = slog.New(slog.NewTextHandler(&logged, nil))
		f.open()
		f.create(log.Config{Compact: true, Partitions: 2})
		f.hold(0, 0)
		f.append(0, pair("a", "1"), pair("a", "2"))
		f.append(1, pair("d", "1"))
		for _, step := range []struct {
			wait  time.Duration
			lines int
		}{{59 * time.Minute, 0}, {time.Minute, 1}, {23 * time.Hour, 1}, {time.Hour, 2}} {
			f.advance(step.wait)
			if got := strings.Count(logged.String(), "compaction is held back"); got != step.lines {
				t.Fatalf("after another %v the log is:\n%s", step.wait, &logged)
			}
		}
		for _, want := range []string{"level=WARN", "topic=t", "application=app", "offsets=3", "streams.Reset"} {
			if !strings.Contains(logged.String(), want) {
				t.Errorf("the log lacks %s:\n%s", want, &logged)
			}
		}
	})
}
