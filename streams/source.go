package streams

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// From reads a topic as a stream of records. Reading it again, with the same types,
// codecs that are equal by ==, and no options, gives the same stream. Any other way is
// a mistake.
func From[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KStream[K, V] {
	return KStream[K, V]{h: t.read(declarationOf(&topic), run.Stream, 0, opts)}
}

// Table reads a topic as a table: each record replaces its key's row, and a
// tombstone deletes it. The store has the topic's name. Reading it again is as for [From].
func Table[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: t.read(declarationOf(&topic), run.Table, 0, opts)}
}

// GlobalTable is a [Table] that is read to its end when the application starts, before
// any other input. Any table can be joined by any key: see [JoinTableOn].
func GlobalTable[K, V any](t *Topology, topic streambed.Topic[K, V], opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: t.read(declarationOf(&topic), run.Global, 0, opts)}
}

// VersionedTable reads a topic as a table that remembers. A key's row is its version
// with the latest time, and a join with a stream sees the version as of each record's
// time. The history reaches back from the table's watermark, or from that of a join which is behind
// it: an older write is late, and an older look-up sees only the newest version. See also [Grace].
func VersionedTable[K, V any](t *Topology, topic streambed.Topic[K, V], history time.Duration, opts ...Option) KTable[K, V] {
	return KTable[K, V]{h: t.read(declarationOf(&topic), run.Versioned, history, opts)}
}

// read returns the handle of a source, which it declares unless the topology has it already.
func (t *Topology) read(topic *declaration, role run.Role, history time.Duration, opts []Option) *handle {
	if h, ok := t.reused(topic, role, opts); ok {
		return h
	}
	records := &handle{step: t.add("from " + topic.name), keys: topic.keys, values: topic.values}
	records.step.check(topic.err)
	spec := &run.SourceSpec{Topic: topic.name, Role: role, Config: topic.config, Spec: topic.spec, Values: topic.values.codec}
	spec.Timing = options{records.step, opts}.timing(records)
	if topic.keys.stored != nil {
		spec.Keys = topic.keys.stored.Codec
	}
	records.step.node.Source = spec
	if role == run.Stream {
		records.step.takes(opts, timeOption)
		return t.remember(topic, role, records)
	}
	o := records.step.then("table "+topic.name).takes(opts, timeOption, keyCodecOption, valueCodecOption, changelogOption)
	if role == run.Versioned {
		return t.remember(topic, role, records.keepVersions(o, topic.name, history))
	}
	return t.remember(topic, role, records.tabulate(o, topic.name))
}

func (h *handle) keepVersions(o options, name string, history time.Duration) *handle {
	settings := layout.Settings{Kind: layout.KindVersioned, HistoryMillis: o.step.millis("the history", history, 0)}
	out, codecs := o.keepsRecords(name, settings, h.keys, h.values)
	out.versioned = name
	o.step.buildsTable(func(g *run.Graph, at *flow.Step) *op.Table {
		return op.Versioned(at, h.in(g), codecs, settings.HistoryMillis)
	})
	return out
}

// A timeChoice is the value of an option that says which time a source uses.
type timeChoice struct {
	run.Timing
	// keys and values are the types that its function takes, if it needs one.
	keys, values *untyped.Type
}

// EventTime has a source take each record's time from its key and value. A
// tombstone keeps its own. Without a time option, a record's timestamp is used.
func EventTime[K, V any](extract func(key K, value V) time.Time) Option {
	choice := timeChoice{keys: untyped.TypeOf[K](), values: untyped.TypeOf[V]()}
	if extract != nil {
		choice.Extract = func(k, v untyped.Ref) time.Time { return extract(*untyped.As[K](k), *untyped.As[V](v)) }
	}
	return Option{name: timeOption, value: choice}
}

// IngestionTime has a source use the time at which each record was committed.
func IngestionTime() Option {
	return Option{name: timeOption, value: timeChoice{Timing: run.Timing{Ingestion: true}}}
}

// ProcessingTime has a source use the time at which it reads each record, so its
// results are not repeatable.
func ProcessingTime() Option {
	return Option{name: timeOption, value: timeChoice{Timing: run.Timing{Processing: true}}}
}

func (o options) timing(records *handle) run.Timing {
	choice, _ := option[timeChoice](o, timeOption)
	if choice.keys == nil {
		return choice.Timing
	}
	o.step.needs(choice.Extract != nil)
	if !choice.keys.Equal(records.keys.of) || !choice.values.Equal(records.values.of) {
		o.step.refuse("%s was given a func(%v, %v) time.Time, where it needs a func(%v, %v) time.Time",
			timeOption, choice.keys, choice.values, records.keys.of, records.values.of)
	}
	return choice.Timing
}
