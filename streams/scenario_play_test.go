package streams_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// scenarioNow is the minute that a scenario's clock begins at.
const scenarioNow = 20_000

func atMinute(minute int) time.Time { return time.Unix(int64(minute)*60, 0) }

// A scenario is a topology, a script of its input, and what it must write. The script's
// statements are separated by semicolons:
//
//	a@5 b=x@6 -@7    one commit of records: key, value and minute. A dash is no key or a tombstone
//	right/1:a@5      a record for another topic than left, or another partition than 0
//	a@0..9  #@0..9   a record for each of these minutes. The key # is the minute
//	a@now+5          a minute counted from where the clock began
//	wait 30s         time passes
//	closed 1h        time passes while the database is closed
//	advance 11       App.AdvanceTo that minute, or "end" for one past all records
type scenario struct {
	name       string
	topology   func(*scenarioRun) stream
	partitions int // of each topic that is read; zero means one
	opts       streams.Options
	script     string
	// read sums up the output. Nil lists it, as key=value@minute.
	read func([]textRecord) string
	want string
	// replayed is what a replay gives, if a partition was overtaken in the live run. A run
	// that is interrupted may then give anything between the two, and is left out.
	replayed string
	late     int64 // how many records a live run counts as late
}

// A scenarioMode says when the application runs.
type scenarioMode string

const (
	playLive     scenarioMode = "live"     // it catches up after each statement
	playResumed  scenarioMode = "resumed"  // it runs now and then, in small rounds
	playReopened scenarioMode = "reopened" // it runs now and then, and the database is closed in between
	playReplayed scenarioMode = "replayed" // it starts when all input is there
)

func playScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		for _, mode := range []scenarioMode{playLive, playResumed, playReopened, playReplayed} {
			want := s.want
			if s.replayed != "" && mode != playLive {
				if mode != playReplayed {
					continue
				}
				want = s.replayed
			}
			t.Run(s.name+"/"+string(mode), func(t *testing.T) {
				run := newScenarioRun(t, s, mode)
				run.play(s.script)
				read := s.read
				if read == nil {
					read = listByMinute
				}
				expect.Equal(t, read(run.output()), want, "the output")
				if mode == playLive {
					expect.Equal(t, run.late(), s.late, "late records")
				}
			})
		}
	}
}

// A scenarioRun is one run of a scenario, on a database and a clock of its own.
type scenarioRun struct {
	*testing.T
	scenario scenario
	mode     scenarioMode
	random   *rand.Rand
	clock    *streambedtest.Clock
	disk     *disktest.Disk
	db       *streambed.DB
	topology *streams.Topology
	inputs   []string
	app      *streams.App // nil while it is stopped
}

func newScenarioRun(t *testing.T, s scenario, mode scenarioMode) *scenarioRun {
	r := &scenarioRun{
		T: t, scenario: s, mode: mode, random: rand.New(rand.NewPCG(1, uint64(len(s.script)))),
		clock: streambedtest.NewClock(atMinute(scenarioNow)), disk: disktest.New(), topology: streams.New("app"),
	}
	r.open()
	s.topology(r).To(output)
	for _, name := range r.inputs {
		expect.OK(t, r.db.CreateTopic(t.Context(), name, r.topic(name).Config))
	}
	if mode == playLive {
		r.catchUp()
	}
	return r
}

func (r *scenarioRun) topic(name string) streambed.Topic[string, string] {
	return topic[string, string](name, max(1, r.scenario.partitions))
}

// input declares a topic that the script writes.
func (r *scenarioRun) input(name string) streambed.Topic[string, string] {
	r.inputs = append(r.inputs, name)
	return r.topic(name)
}

func (r *scenarioRun) from(name string) stream { return streams.From(r.topology, r.input(name)) }

func (r *scenarioRun) open() {
	opts := store.Options{FS: r.disk, Clock: r.clock, NoCleaning: true}
	// A database in memory opens faster, and will do for a script that is known never to close it.
	if script := r.scenario.script; script != "" && !strings.Contains(script, "closed") && r.mode != playReopened {
		opts.FS = nil
		opts.Memory = true
	}
	r.db = testdb.Open(r, opts)
}

func (r *scenarioRun) start() {
	if r.app != nil {
		return
	}
	opts := r.scenario.opts
	if r.mode == playResumed {
		opts.MaxRoundRecords = 1 + r.random.IntN(6)
	}
	r.app = start(r, r.db, r.topology, &opts)
}

func (r *scenarioRun) catchUp() {
	r.start()
	expect.OK(r, r.app.CatchUp(r.Context()))
}

func (r *scenarioRun) stop() {
	if r.app != nil {
		expect.OK(r, r.app.Close())
		r.app = nil
	}
}

func (r *scenarioRun) closeFor(d time.Duration) {
	r.stop()
	expect.OK(r, r.db.Close())
	r.clock.Advance(d)
	r.open()
}

func (r *scenarioRun) play(script string) {
	statements := strings.Split(script, ";")
	for _, statement := range statements {
		r.do(strings.TrimSpace(statement))
		// A long script is interrupted about as often as a short one.
		interrupt := r.random.IntN(len(statements)) < 4
		switch {
		case r.mode == playLive:
			r.catchUp()
		case r.mode == playResumed && interrupt:
			r.catchUp()
			r.stop()
		case r.mode == playReopened && interrupt:
			r.catchUp()
			r.closeFor(0)
		}
	}
	r.catchUp()
}

func (r *scenarioRun) do(statement string) {
	verb, argument, _ := strings.Cut(statement, " ")
	switch verb {
	case "wait":
		r.clock.Advance(r.duration(argument))
	case "closed":
		r.closeFor(r.duration(argument))
	case "advance":
		r.start()
		expect.OK(r, r.app.AdvanceTo(r.Context(), atMinute(r.minute(argument))))
	default:
		expect.OK(r, r.db.Update(r.Context(), func(tx *streambed.Tx) error {
			for field := range strings.FieldsSeq(statement) {
				r.write(tx, field)
			}
			return nil
		}))
	}
}

func (r *scenarioRun) write(tx *streambed.Tx, field string) {
	place, record, placed := strings.Cut(field, ":")
	if !placed {
		place, record = "left", field
	}
	name, number, _ := strings.Cut(place, "/")
	record, minutes, _ := strings.Cut(record, "@")
	key, value, hasValue := strings.Cut(record, "=")
	if !hasValue {
		value = name[:1]
	}
	first, last, isRange := strings.Cut(minutes, "..")
	if !isRange {
		last = first
	}
	for minute := r.minute(first); minute <= r.minute(last); minute++ {
		_, err := r.topic(name).Write(tx, message{
			Key: strings.ReplaceAll(key, "#", strconv.Itoa(minute)), NoKey: key == "-", Value: value, Tombstone: value == "-",
			Time: atMinute(minute), To: partition.At(r.number("0" + number)),
		})
		expect.OK(r, err)
	}
}

func (r *scenarioRun) minute(text string) int {
	if text == "end" {
		return 100 * scenarioNow
	}
	if ahead, ok := strings.CutPrefix(text, "now+"); ok {
		return scenarioNow + r.number(ahead)
	}
	return r.number(text)
}

func (r *scenarioRun) number(text string) int {
	n, err := strconv.Atoi(text)
	expect.OK(r, err)
	return n
}

func (r *scenarioRun) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	expect.OK(r, err)
	return d
}

func (r *scenarioRun) output() []textRecord { return scan(r, r.db, output) }

func (r *scenarioRun) late() (late int64) {
	for _, step := range r.app.Stats().Steps {
		late += step.Late
	}
	return late
}

// eachMinute repeats statements for the minutes from first to last. Each %[1]d in them is the
// minute, and each %[2]d is the minute plus ahead.
func eachMinute(first, last, ahead int, statements string) string {
	var all []string
	for minute := first; minute <= last; minute++ {
		all = append(all, fmt.Sprintf(statements, minute, minute+ahead))
	}
	return strings.Join(all, "; ")
}

func listByMinute(records []textRecord) string {
	var fields []string
	for _, r := range records {
		value := r.Value
		if r.Tombstone {
			value = "-"
		}
		fields = append(fields, fmt.Sprintf("%s=%s@%s", r.Key, value, minuteName(r.Time)))
	}
	return strings.Join(fields, " ")
}

func minuteName(at time.Time) string {
	minute := at.Unix() / 60
	if minute >= scenarioNow {
		return fmt.Sprint("now+", minute-scenarioNow)
	}
	return fmt.Sprint(minute)
}

func howMany(records []textRecord) string { return strconv.Itoa(len(records)) }

// sumOfAll adds up final results, so that one which came twice shows.
func sumOfAll(records []textRecord) string {
	sum := 0
	for _, r := range records {
		n, _ := strconv.Atoi(r.Value)
		sum += n
	}
	return strconv.Itoa(sum)
}

// sumOfLatest adds up the rows that a table's updates leave.
func sumOfLatest(records []textRecord) string {
	var latest []textRecord
	index := map[string]int{}
	for _, r := range records {
		if i, seen := index[r.Key]; seen {
			latest[i] = r
			continue
		}
		index[r.Key] = len(latest)
		latest = append(latest, r)
	}
	return sumOfAll(latest)
}
