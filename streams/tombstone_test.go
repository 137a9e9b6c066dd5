package streams_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestCompactionKeepsTombstonesDuringAnApplicationsFirstRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := testdb.On(t, disktest.New())
		topology := streams.New("app")
		compacted := input
		compacted.Config = streambed.TopicConfig{Compact: true, RetainTombstonesFor: time.Millisecond}
		// The tombstone lies beyond what the application reads ahead.
		feed(t, db, compacted, "a=1 "+strings.Repeat("b=1 ", 20)+"a=-")
		table := streams.Table(topology, compacted)
		updates, pass := gate(table.ToStream())
		updates.To(output)
		app := start(t, db, topology, &streams.Options{MaxRoundRecords: 1})
		time.Sleep(time.Second) // of the bubble's clock
		expect.OK(t, db.Compact(t.Context(), compacted.Name))
		close(pass)
		expect.OK(t, app.CatchUp(t.Context()))
		expect.Equal(t, rows(t, app, table), "b=1", "the table")
	})
}

var roles = streambed.Topic[string, string]{Name: "roles", Config: streambed.TopicConfig{Partitions: 1, Compact: true}}

// A cleaned database has a manual clock, and is compacted when the test lets time pass.
type cleaned struct {
	*streambed.DB
	t     *testing.T
	disk  *disktest.Disk
	clock *streambedtest.Clock
}

func newCleaned(t *testing.T) *cleaned {
	c := &cleaned{t: t, disk: disktest.New(), clock: streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	c.open()
	return c
}

func (c *cleaned) open() {
	c.DB = testdb.Open(c.t, store.Options{FS: c.disk, Clock: c.clock, NoCleaning: true})
}

// passTwoDays restarts the database too.
func (c *cleaned) passTwoDays() {
	expect.OK(c.t, c.Close())
	c.clock.Advance(50 * time.Hour)
	c.open()
	expect.OK(c.t, c.Compact(c.t.Context(), roles.Name))
}

// copying returns an application that copies topics to the output. It has no opinion on their settings.
func copying(names ...string) *streams.Topology {
	topology := streams.New("app")
	for _, name := range names {
		streams.From(topology, streambed.Topic[string, string]{Name: name}).To(output)
	}
	return topology
}

func TestCompactionWaitsForAStoppedApplication(t *testing.T) {
	plain := topic[string, string](roles.Name, 1)
	compact := func(c *cleaned) {
		expect.OK(c.t, c.ConfigureTopic(c.t.Context(), roles.Name, func(config *streambed.TopicConfig) { config.Compact = true }))
	}
	runAndStop := func(c *cleaned) { expect.OK(c.t, caughtUp(c.t, c.DB, copying(roles.Name), nil).Close()) }
	for name, stop := range map[string]func(*cleaned){
		"that has read a value": func(c *cleaned) {
			feed(c.t, c.DB, roles, "ada=admin")
			runAndStop(c)
		},
		"from before Compact was turned on": func(c *cleaned) {
			feed(c.t, c.DB, plain, "ada=admin")
			runAndStop(c)
			compact(c)
		},
		"from before the topic existed": func(c *cleaned) {
			runAndStop(c)
			feed(c.t, c.DB, roles, "ada=admin")
		},
		"that was closed as soon as it started": func(c *cleaned) {
			feed(c.t, c.DB, roles, "ada=admin")
			expect.OK(c.t, start(c.t, c.DB, copying(roles.Name), nil).Close())
		},
		"of format 1": func(c *cleaned) {
			feed(c.t, c.DB, roles, "ada=admin")
			runAndStop(c)
			expect.OK(c.t, access.Engine(c.DB).Store().Commit(c.t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
				w.Delete(append(keyspace.Meta.Key(), "holds app"...))
			}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCleaned(t)
			stop(c)
			feed(t, c.DB, roles, "bob=user bob=admin ada=-")
			c.passTwoDays()
			runAndStop(c)
			expect.Equal(t, written(t, c.DB, output), "ada=admin bob=user bob=admin ada=-", "the output")
			c.passTwoDays()
			expect.Equal(t, written(t, c.DB, roles), "bob=admin", "the input")
		})
	}
}

func TestAnApplicationLetsGoOfATopicThatItStopsReading(t *testing.T) {
	c := newCleaned(t)
	feed(t, c.DB, roles, "ada=admin")
	expect.OK(t, caughtUp(t, c.DB, copying(roles.Name), nil).Close())
	expect.OK(t, caughtUp(t, c.DB, copying("other"), nil).Close())
	feed(t, c.DB, roles, "ada=- bob=user")
	c.passTwoDays()
	expect.Equal(t, written(t, c.DB, roles), "bob=user", "the input")

	for range 2 {
		_, err := streams.Start(t.Context(), c.DB, copying(roles.Name), nil)
		expect.Error(t, err, streambed.ErrTrimmed, "roles/0", "SkipTrimmed")
	}
	expect.OK(t, caughtUp(t, c.DB, copying(roles.Name), &streams.Options{SkipTrimmed: true}).Close())
	expect.OK(t, caughtUp(t, c.DB, copying(roles.Name), nil).Close())
	expect.Equal(t, written(t, c.DB, output), "ada=admin bob=user", "the output")
}

func TestResetLetsCompactionPassAnApplication(t *testing.T) {
	c := newCleaned(t)
	expect.OK(t, caughtUp(t, c.DB, copying(roles.Name), nil).Close())
	feed(t, c.DB, roles, "bob=user bob=admin")
	c.passTwoDays()
	expect.Equal(t, written(t, c.DB, roles), "bob=user bob=admin", "the input")
	expect.OK(t, streams.Reset(t.Context(), c.DB, "app"))
	c.passTwoDays()
	expect.Equal(t, written(t, c.DB, roles), "bob=admin", "the input")
}

func TestADeletedKeyStaysOutOfANewTableWhereverItWasPlaced(t *testing.T) {
	c := newCleaned(t)
	home := roles
	home.Config.Partitions = 3
	away := home
	away.Partitioner = func(key []byte, n int) int { return (partition.Hash(key, n) + 1) % n }
	feed(t, c.DB, away, "ada=admin bob=old")
	feed(t, c.DB, home, "ada=- bob=new dan=admin eve=old")
	feed(t, c.DB, away, "dan=- eve=new")
	c.passTwoDays()
	topology := streams.New("app")
	table := streams.Table(topology, home)
	expect.Equal(t, rows(t, caughtUp(t, c.DB, topology, nil), table), "bob=new eve=new", "the table")
}
