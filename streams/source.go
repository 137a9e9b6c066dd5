package streams

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// From reads a topic as a stream of records. Reading it again, with the same types,
// codecs that are equal by ==, and no options, gives the same stream. Any other way is
// a mistake.
func From[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KStream[K, V] {
	declared := declarationOf(&topic)
	if s, ok := reused[KStream[K, V]](t, declared, run.Stream, opts); ok {
		return s
	}
	return remember(t, declared, run.Stream, read(t.add("from "+topic.Name).takes(opts, timeOption), topic, run.Stream))
}

// Table reads a topic as a table: each record replaces its key's row, and a
// tombstone deletes it. The store has the topic's name. Reading it again is as for [From].
func Table[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KTable[K, V] {
	return sourceTable(t, topic, run.Table, opts, tabulate[K, V])
}

// GlobalTable is a [Table] that is read to its end when the application starts, before
// any other input. Any table can be joined by any key: see [JoinTableOn].
func GlobalTable[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KTable[K, V] {
	return sourceTable(t, topic, run.Global, opts, tabulate[K, V])
}

// VersionedTable reads a topic as a table that remembers. A key's row is its version
// with the latest time, and a join with a stream sees the version as of each record's
// time. The history reaches back from the latest time written: an older write is
// late, and an older look-up sees only the newest version.
func VersionedTable[K, V any](t *Topology, topic streambed.Topic[K, V], history time.Duration, opts ...Option) KTable[K, V] {
	return sourceTable(t, topic, run.Versioned, opts, func(o options, name string, s KStream[K, V]) KTable[K, V] {
		codecs := keepsTable(o, name, layout.Settings{Kind: layout.KindVersioned}, s.keys, s.values)
		retention := o.step.millis("the history", history, 0)
		n := o.step.node
		n.Store.Plain = false
		n.Store.HistoryMillis = retention
		return tableOf(o.step, codecs, func(g *run.Graph, site *op.Site) *op.Table[K, V] {
			return op.Versioned(site, pipeOf(g, s), codecs, retention)
		})
	})
}

func sourceTable[K, V any](t *Topology, topic streambed.Topic[K, V], role run.Role, opts []Option,
	keep func(options, string, KStream[K, V]) KTable[K, V],
) KTable[K, V] {
	declared := declarationOf(&topic)
	if table, ok := reused[KTable[K, V]](t, declared, role, opts); ok {
		return table
	}
	records := read(options{t.add("from " + topic.Name), opts}, topic, role)
	o := records.step.then("table "+topic.Name).takes(opts, timeOption, keyCodecOption, valueCodecOption, changelogOption)
	return remember(t, declared, role, keep(o, topic.Name, records))
}

// EventTime has a source take each record's time from its key and value. A
// tombstone keeps its own. Without a time option, a record's timestamp is used.
func EventTime[K, V any](extract func(key K, value V) time.Time) Option {
	return Option{name: timeOption, value: extract}
}

// IngestionTime has a source use the time at which each record was committed.
func IngestionTime() Option { return Option{name: timeOption, value: ingestion} }

// ProcessingTime has a source use the time at which it reads each record, so its
// results are not repeatable.
func ProcessingTime() Option { return Option{name: timeOption, value: processing} }

type wallTime int

const (
	ingestion wallTime = iota + 1
	processing
)

func timing[K, V any](o options) (t run.Timing[K, V]) {
	for _, given := range o.given {
		if kind, ok := given.value.(wallTime); ok {
			return run.Timing[K, V]{Ingestion: kind == ingestion, Processing: kind == processing}
		}
	}
	extract, ok := option[func(K, V) time.Time](o, timeOption)
	o.step.needs(!ok || extract != nil)
	return run.Timing[K, V]{Extract: extract}
}

// checkTopic returns the topic with its defaults, and whether it is sound.
func checkTopic[K, V any](s step, topic *streambed.Topic[K, V]) (*typed.Topic[K, V], bool) {
	checked, err := typedTopic(topic)
	s.check(err)
	return checked, err == nil
}

//go:noinline
func typedTopic[K, V any](topic *streambed.Topic[K, V]) (*typed.Topic[K, V], error) {
	checked, err := typed.New(topic.Name, topic.Key, topic.Value, topic.Config, topic.Partitioner)
	return &checked, err
}

func read[K, V any](o options, topic streambed.Topic[K, V], role run.Role) KStream[K, V] {
	checked, _ := checkTopic(o.step, &topic)
	times := timing[K, V](o)
	o.step.node.Source = &run.SourceSpec{
		Topic: topic.Name, Role: role, Config: topic.Config, Types: checked.Spec.Types, Find: checked.Spec.IfExists,
	}
	yields(o.step, func(g *run.Graph, site *op.Site) *flow.Pipe[K, V] { return run.Read(g, site, checked, times) })
	return KStream[K, V]{step: o.step, keys: keysBy(topic.Key), values: &valueForm[V]{topic.Value}}
}
