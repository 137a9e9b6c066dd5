package crashtest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/streams"
)

// The first release wrote testdata/format1-keys by running the twins of this file on
// inputBefore, with its clock at twinsClock. That directory never changes.

// Twins are applications that differ only in the codec of their keys, which is also
// their name. They have a store of every kind, each with a changelog. The first twin's
// keys have one form in both formats, so it shows what the others must do.
var twinCodecs = []codec.Codec[string]{codec.String(), codec.Msgpack[string](), codec.JSON[string]()}

var twinsClock = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// Each line has a topic and its records, as key=value@second. The input before leaves
// something in every part of every store, and the input after calls for it.
const (
	inputBefore = `
		regions north=cold@1 south=warm@1 east=dry@1
		people ada=north@2 bob=south@2 cy=north@2 cy!=east@2
		prices ada=10@1 bob=5@2 bob=@103 ada=20@104
		clicks ada=a@3 bob=b@4
		views ada=v@5
		clicks ada=c@101 bob=d@102 cy=e@102 cy!=f@102
		views cy=w@103 dee=x@104`
	inputAfter = `
		prices bob=6@50 ada=30@107
		clicks ada=g@103 dee=h@105 bob=i@106
		views ada=y@106
		regions north=mild@108
		people cy=south@109 bob=@109
		regions south=hot@110 north=wet@110`
	inputLast = `
		prices cy=1@4000
		clicks ada=j@111 zed=k@400
		views zed=z@400
		clicks zed=l@4000
		views zed=z@4000`
)

type (
	textTopic  = streambed.Topic[string, string]
	textWindow = streams.Windowed[string]
	textScope  = streams.Context[string, string]
)

type twin struct {
	*streams.App
	keys     codec.Codec[string]
	topology *streams.Topology
	tables   []func() ([]string, error)
}

func (a *twin) topic(name string) textTopic {
	return textTopic{Name: a.keys.Name() + "." + name, Key: a.keys}
}

func (a *twin) results() textTopic { return textTopic{Name: a.keys.Name() + ".results"} }

func startTwin(ctx context.Context, db *streambed.DB, keys codec.Codec[string], opts *streams.Options) (_ *twin, err error) {
	a := &twin{keys: keys, topology: streams.New(keys.Name())}
	clicks := streams.From(a.topology, a.topic("clicks"))
	a.declareTables(clicks)
	a.declareWindows(clicks)
	a.declareProcessor(clicks)
	a.App, err = streams.Start(ctx, db, a.topology, opts)
	return a, err
}

func concat(left, right string) string  { return left + right }
func both(_, left, right string) string { return left + "+" + right }

func (a *twin) declareTables(clicks streams.KStream[string, string]) {
	logged := streams.Changelog()
	people := show(a, "people", streams.Table(a.topology, a.topic("people"), logged))
	regions := show(a, "regions", streams.Table(a.topology, a.topic("regions"), logged))
	trail := show(a, "trail", clicks.GroupByKey().Reduce("trail", concat, logged))
	show(a, "held", trail.Suppress("held", 30*time.Second, logged))
	show(a, "homes", streams.JoinForeignKey(people, regions, "homes", func(_, region string) (string, bool) { return region, true }, both, logged))

	prices := show(a, "prices", streams.VersionedTable(a.topology, a.topic("prices"), time.Hour, logged))
	emit(a, "priced", streams.JoinTable(clicks, prices, both))

	views := streams.From(a.topology, a.topic("views"))
	emit(a, "pairs", streams.OuterJoinStreams(clicks, views, "pairs", streams.Within(5*time.Second, 5*time.Second, 10*time.Second),
		func(key, left string, _ bool, right string, _ bool) string { return both(key, left, right) }, logged))
}

func (a *twin) declareWindows(clicks streams.KStream[string, string]) {
	const size, grace = 10 * time.Second, 5 * time.Second
	byKey := clicks.GroupByKey()
	opts := []streams.Option{streams.RetainFor(2 * time.Minute), streams.Changelog()}
	windows := func(name string, t streams.KTable[textWindow, string]) {
		emit(a, name+" final", show(a, name, t).Final())
	}
	hopping := streams.Window(byKey, streams.Hopping(size, size/2, grace)).Reduce("hopping", concat, opts...)
	windows("hopping", hopping)
	windows("sliding", streams.Window(byKey, streams.Sliding(size, grace)).Reduce("sliding", concat, opts...))
	windows("sessions", streams.Sessions(byKey, size, grace).Reduce("sessions", concat, opts...))
	show(a, "copy", hopping.ToStream().ToTable("copy", streams.Changelog()))
	show(a, "held-windows", hopping.Suppress("held-windows", 30*time.Second, streams.Changelog()))
}

func (a *twin) declareProcessor(clicks streams.KStream[string, string]) {
	opts := []streams.Option{streams.KeyCodec(a.keys), streams.Changelog()}
	values := streams.NewKeyValueStore[string, string](a.topology, "own-values", opts...)
	windows := streams.NewWindowStore[string, string](a.topology, "own-windows", append(opts, streams.RetainFor(2*time.Minute))...)
	timers := streams.NewTimers[string](a.topology, "timers", streams.StreamTime, opts...)
	list(a, "own-values", values.All)
	list(a, "own-windows", windows.All)
	onRecord := func(c *textScope, r streambed.Record[string, string]) error {
		before, _, err := values.Get(c, r.Key)
		window := textWindow{Key: r.Key, Start: r.Time, End: r.Time.Add(time.Second)}
		return errors.Join(err, values.Put(c, r.Key, before+r.Value), windows.Put(c, window, r.Value), timers.Set(c, r.Key, r.Time.Add(time.Minute)))
	}
	fired := func(c *textScope, key string, at time.Time) error {
		c.Forward(key, fmt.Sprint(at.Unix()))
		return nil
	}
	emit(a, "timer", streams.Process(clicks, "processor", onRecord, streams.Uses(values, windows), streams.OnTimer(timers, fired), streams.Changelog()))
}

func show[K any](a *twin, name string, t streams.KTable[K, string]) streams.KTable[K, string] {
	list(a, name, t.All)
	emit(a, name, t.ToStream())
	return t
}

func list[K any](a *twin, name string, all func(streams.State) iter.Seq2[streams.Row[K, string], error]) {
	a.tables = append(a.tables, func() (lines []string, _ error) {
		for row, err := range all(a.App) {
			if err != nil {
				return nil, err
			}
			lines = append(lines, fmt.Sprint("row of ", name, " ", row.Key, " ", row.Value))
		}
		return lines, nil
	})
}

func emit[K any](a *twin, name string, s streams.KStream[K, string]) {
	streams.SelectKey(s, func(key K, _ string) string { return fmt.Sprint(name, " ", key) }).To(a.results())
}

// play lets each line settle before the next, so that the results have one order.
func (a *twin) play(ctx context.Context, db *streambed.DB, input string) error {
	for line := range strings.Lines(strings.TrimSpace(input)) {
		if err := errors.Join(a.write(ctx, db, line), a.CatchUp(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// write makes one commit of some lines.
func (a *twin) write(ctx context.Context, db *streambed.DB, lines string) error {
	return db.Update(ctx, func(tx *streambed.Tx) error {
		for line := range strings.Lines(lines) {
			fields := strings.Fields(line)
			for _, record := range fields[1:] {
				key, rest, _ := strings.Cut(record, "=")
				value, at, _ := strings.Cut(rest, "@")
				second, _ := strconv.Atoi(at)
				m := streambed.Message[string, string]{Key: key, Value: value, Time: atSecond(second), Tombstone: value == ""}
				if _, err := a.topic(fields[0]).Write(tx, m); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func atSecond(n int) time.Time { return twinsClock.Add(time.Duration(n)*time.Second - 2*time.Hour) }
