package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

const timedApp = "timed"

// A timed is an application whose results depend on all that it stores of time: its
// partitions' times and idleness, its floors, its steps' clocks and the records that wait.
type timed struct {
	twin
	counts streams.KTable[string, int64]
	// finals and priced are for later versions to read.
	finals, priced textStream
}

var errRefused = errors.New("this key is refused")

// startTimed is given the steps that a later version adds.
func startTimed(ctx context.Context, db *streambed.DB, opts streams.Options, more ...func(*timed)) (_ *timed, err error) {
	a := &timed{twin: twin{keys: codec.String(), topology: streams.New(timedApp)}}
	for name, partitions := range map[string]int{"clicks": 3, "views": 1, "prices": 2, "relayed": 2, "scenes": 1} {
		err := db.CreateTopic(ctx, a.topic(name).Name, config{Partitions: partitions})
		if err != nil && !errors.Is(err, streambed.ErrTopicExists) {
			return nil, err
		}
	}
	a.declare()
	for _, declare := range more {
		declare(a)
	}
	opts.OnFailure = streams.DeadLetter
	a.App, err = streams.Start(ctx, db, a.topology, &opts)
	return a, err
}

func (a *timed) declare() {
	const size, grace = 20 * time.Second, 5 * time.Second
	clicks := streams.From(a.topology, a.topic("clicks"))
	a.counts = clicks.GroupByKey().Count("counts")

	byKey := clicks.GroupByKey()
	windows := streams.Window(byKey, streams.Hopping(size, size/2, grace)).Reduce("windows", concat)
	finals := finalsOf(&a.twin, "final", windows)
	emit(&a.twin, "late", byKey.LateIn(windows))
	refusing(finals, "k1").To(a.topic("relayed"))
	emit(&a.twin, "relayed", streams.From(a.topology, a.topic("relayed")))
	finalsOf(&a.twin, "sums", streams.Window(finals.GroupByKey(), streams.Tumbling(2*size, 0)).Reduce("sums", concat))

	sorted := refusing(streams.SortByTime(clicks, "sorter", grace), "k2")
	show(&a.twin, "sorted", sorted.GroupByKey().Reduce("trail", concat))
	prices := streams.VersionedTable(a.topology, a.topic("prices"), time.Hour)
	a.finals, a.priced = finals, streams.JoinTable(clicks, prices, both, streams.Grace(size))
	emit(&a.twin, "priced", a.priced)

	views := streams.From(a.topology, a.topic("views"))
	emit(&a.twin, "pairs", streams.OuterJoinStreams(clicks, views, "pairs", streams.Within(grace, grace, grace),
		func(key, left string, _ bool, right string, _ bool) string { return both(key, left, right) }))

	timers := streams.NewTimers[string](a.topology, "timers", streams.StreamTime)
	emit(&a.twin, "timer", refusing(streams.Process(views, "processor",
		func(c *textScope, r streambed.Record[string, string]) error {
			return timers.Set(c, r.Key, r.Time.Add(size))
		},
		streams.OnTimer(timers, func(c *textScope, key string, at time.Time) error {
			c.Forward(key, fmt.Sprint(at.Unix()))
			return nil
		})), "k3"))
}

func refusing(s textStream, refused string) textStream {
	return streams.TryMapValues(s, func(key, value string) (string, error) {
		if key == refused {
			return "", errRefused
		}
		return value, nil
	})
}

// A scene is one commit of input, or else a pause in which every partition falls idle, or else a call of AdvanceTo.
type scene struct {
	lines     string
	pause     bool
	advanceTo int
}

// drawScript has most records nearly in order. The others are so far behind that they are
// late only if the application knows how far time has come.
func drawScript(random *rand.Rand) (script []scene) {
	const scenes, end = 16, 5000
	second := 1000
	for n := range scenes {
		switch n % 8 {
		case 3:
			script = append(script, scene{pause: true})
		case 6:
			second += 60
			script = append(script, scene{advanceTo: second})
		}
		var lines strings.Builder
		for range 1 + random.IntN(8) {
			second += random.IntN(4)
			topic := pick(random, "clicks", "clicks", "clicks", "clicks", "views", "prices", "relayed")
			at := second - random.IntN(3)
			if topic == "clicks" && random.IntN(8) == 0 {
				at -= 40
			}
			fmt.Fprintf(&lines, "%s k%d=%d;@%d\n", topic, random.IntN(6), second, at)
		}
		script = append(script, scene{lines: lines.String()})
	}
	return append(script, scene{advanceTo: end})
}

// perform plays a scene, and notes that in the topic scenes. One that moves time can be played twice.
func (a *timed) perform(ctx context.Context, db *streambed.DB, clock *streambedtest.Clock, s scene) (err error) {
	switch {
	case s.pause:
		clock.Advance(2 * time.Minute)
		err = a.CatchUp(ctx)
	case s.advanceTo != 0:
		err = a.AdvanceTo(ctx, atSecond(s.advanceTo))
	}
	if err != nil {
		return err
	}
	return a.write(ctx, db, s.lines+"scenes played=yes@0")
}

func (a *timed) played(db *streambed.DB) (int, error) {
	info, err := db.DescribeTopic(a.topic("scenes").Name)
	return int(sumOfEnds(info.Partitions)), err
}
