package streams_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// statsOfStep returns the figures of the first step whose name begins with prefix.
func statsOfStep(t *testing.T, app *streams.App, prefix string) streams.StepStats {
	t.Helper()
	for _, step := range app.Stats().Steps {
		if strings.HasPrefix(step.Name, prefix) {
			return step
		}
	}
	t.Fatalf("no step is named %s", prefix)
	return streams.StepStats{}
}

func TestStatsShowTheWatermarkAndWhatHoldsItBack(t *testing.T) {
	r := newScenarioRun(t, scenario{partitions: 2, topology: func(r *scenarioRun) stream {
		return asText(countIn(r.from("left").Merge(r.from("right")), byMinute).Final())
	}}, playLive)
	for _, step := range []struct{ script, want string }{
		{"a@20 left/1:a@30 right:a@10", "none, held by right/1"},
		{"right/1:a@5", "5, held by right/1"},
		{"right/1:a@40", "10, held by right/0"},
		{"right:a@50", "20, held by left/0"},
		{"closed 1h", "20, held by left/0"},
		{"wait 30s; left/1:a@31 right:a@51 right/1:a@41; wait 30s", "31, held by left/1"},
	} {
		r.play(step.script)
		stats := statsOfStep(t, r.app, "count")
		watermark := "none"
		if !stats.Watermark.IsZero() {
			watermark = minuteName(stats.Watermark)
		}
		expect.Equal(t, fmt.Sprintf("%s, held by %s/%d", watermark, stats.HeldByTopic, stats.HeldByPartition), step.want, "after", step.script)
	}
}

func TestStatsTellOvertakenPartitionsFromDisorder(t *testing.T) {
	for _, c := range []struct {
		name         string
		topology     func(*scenarioRun) stream
		script, want string
	}{
		{"lag", finalsOf(byMinute), "a@9; left/1:a@0", "0 late, 0 overtaken"},
		{"disorder", finalsOf(byMinute), "a@9; a@0", "1 late, 0 overtaken"},
		{"a return behind the floor", finalsOf(byMinute), "a@9; wait 1m; left/1:a@0", "1 late, 1 overtaken"},
		{"a return that loses nothing", updatesOf(byMinute), "a@9; wait 1m; left/1:a@0", "0 late, 1 overtaken"},
		{"a return at the floor", finalsOf(byMinute), "a@9; wait 1m; left/1:a@9", "0 late, 0 overtaken"},
		{"a version behind a joined record", versionedBy(time.Hour), "a@9; right:a@5", "0 late, 1 overtaken"},
		{"versions behind a record from the future", versionedBy(time.Hour), "a@now+30; right:a@now+1..now+3", "0 late, 1 overtaken"},
		{"a return from beyond MaxFuture", finalsOf(byMinute), "a@9; wait 1m; left/1:a@now+120", "0 late, 1 overtaken"},
	} {
		r := newScenarioRun(t, scenario{partitions: 2, topology: c.topology}, playLive)
		r.play(c.script)
		var overtaken int64
		for _, step := range r.app.Stats().Steps {
			overtaken += step.Overtaken
		}
		expect.Equal(t, fmt.Sprintf("%d late, %d overtaken", r.late(), overtaken), c.want, c.name)
	}
}

func TestTheFirstLateRecordOfEachStepIsLogged(t *testing.T) {
	var logged bytes.Buffer
	db := streambedtest.Open(t, func(o *streambed.Options) { o.Logger = slog.New(slog.NewTextHandler(&logged, nil)) })
	topology := streams.New("app")
	in := streams.From(topology, input).GroupByKey()
	streams.Window(in, streams.Tumbling(10*time.Millisecond, 0)).Count("strict")
	streams.Window(in, streams.Tumbling(10*time.Millisecond, 50*time.Millisecond)).Count("lenient")
	streams.Window(in, streams.Tumbling(10*time.Millisecond, time.Hour)).Count("patient")
	app := start(t, db, topology, nil)
	for _, records := range []string{"a=x@100 a=x@80 a=x@81", "a=x@1", "a=x@2"} {
		feed(t, db, input, records)
		expect.OK(t, app.CatchUp(t.Context()))
	}
	expect.OK(t, db.Close())
	for step, want := range map[string]int{"count strict": 1, "count lenient": 1, "count patient": 0} {
		lines := 0
		for line := range strings.Lines(logged.String()) {
			if !strings.Contains(line, step) {
				continue
			}
			lines++
			for _, phrase := range []string{"WARN", "late", "grace", "application=app"} {
				if !strings.Contains(line, phrase) {
					t.Errorf("the line does not mention %q: %s", phrase, line)
				}
			}
		}
		expect.Equal(t, lines, want, "lines about", step)
	}
}

func TestFlightsFromPartitionsThatAreHoursApartAllCount(t *testing.T) {
	const flights, partitions, perCommit = 20_000, 4, 25
	first := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	db, clock := onManualClock(t, first.AddDate(1, 0, 0).UnixMilli())
	departures := topic[string, string]("departures", partitions)
	topology := streams.New("app")
	byOrigin := streams.From(topology, departures).GroupByKey()
	daily := streams.Window(byOrigin, streams.Tumbling(24*time.Hour, 0))
	running := daily.Count("running")
	asText(daily.Count("final").Final()).To(output)
	app := start(t, db, topology, nil)

	// A flight leaves every six minutes, so the flights of one commit span ten hours, and each
	// partition is that far behind the one before it.
	random := rand.New(rand.NewPCG(1, 2))
	for turn := range flights/partitions/perCommit + partitions - 1 {
		for p := range partitions {
			var messages []message
			for i := range perCommit {
				n := ((turn-p)*perCommit+i)*partitions + p
				if n >= 0 && n < flights {
					origin := fmt.Sprint("airport", random.IntN(55)*partitions+p)
					messages = append(messages, message{Key: origin, Time: first.Add(time.Duration(n) * 6 * time.Minute), To: partition.At(p)})
				}
			}
			send(t, db, departures, messages...)
		}
		expect.OK(t, app.CatchUp(t.Context()))
		clock.Advance(time.Second)
	}
	var sum int64
	for row, err := range running.All(app) {
		expect.OK(t, err)
		sum += row.Value
	}
	expect.Equal(t, sum, flights, "flights in the daily counts")
	expect.OK(t, app.AdvanceTo(t.Context(), clock.Now()))
	expect.Equal(t, sumOfAll(scan(t, db, output)), fmt.Sprint(flights), "flights in the final counts")
}
