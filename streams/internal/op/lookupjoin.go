package op

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// A LookupJoin describes the join of a stream with a table.
type LookupJoin struct {
	Joiner Joiner
	// On, if set, makes the key to look up of a record. Otherwise that is the record's own.
	On    func(key, v, tableKey untyped.Ref)
	Outer bool
	// Waiting and Grace are for a table that is versioned. Waiting says how the stream's records are stored.
	Waiting Codecs
	Grace   int64
}

type lookupJoin struct {
	LookupJoin
	step     *flow.Step
	lookup   *lookup
	tableKey untyped.Ref
	event    flow.Event
}

// JoinTable joins each record with a row of a table: as that stands at the record or, if it is
// versioned, as of the record's time.
func JoinTable(step, in *flow.Step, table *Table, spec LookupJoin) {
	j := &lookupJoin{LookupJoin: spec, step: step, lookup: table.lookUpEach(), tableKey: table.Keys().Type.New()}
	j.event.Value = spec.Joiner.Result.New()
	if table.versions != nil {
		joinVersions(j, in, table.versions)
		return
	}
	if spec.On == nil {
		step.Preview = flow.Preview{Keys: table.Keys(), Rows: table.keeper.rows}
	}
	passRemovals(step, in)
	step.Read(in, flow.Updated, j.join)
}

func (j *lookupJoin) join(e *flow.Event) {
	if e.Tombstone {
		j.step.Dropped++
		j.step.Emit(flow.Removed, e)
		return
	}
	partner := j.partner(e)
	switch {
	case j.step.HasFailed():
	case partner.exists || j.Outer:
		j.Joiner.Join(e.Key, e.Value, partner.value, true, partner.exists, j.event.Value)
		j.event.Meta, j.event.Key = e.Meta, e.Key
		j.step.Emit(flow.Updated, &j.event)
	default:
		j.step.Dropped++
	}
}

func (j *lookupJoin) partner(e *flow.Event) half {
	key := e.Key
	if j.On != nil {
		key = j.tableKey
		j.On(e.Key, e.Value, key)
	} else if e.NoKey {
		return j.lookup.missing()
	}
	if row, ok := j.step.PreviewedRow(); ok {
		return j.lookup.read(key, row)
	}
	versions := j.lookup.table.versions
	if versions == nil {
		return j.lookup.get(j.step, key)
	}
	if j.lookup.encode(j.step, key) {
		if time, ok := versions.asOf(j.lookup.key, e.Time, j.lookup.stored); ok {
			return j.lookup.derive(key, time)
		}
	}
	return j.lookup.missing()
}

// A versionedJoin has stream records wait until the table has caught up with them. The own time of
// its clock is the latest that it has joined a record at.
type versionedJoin struct {
	*queue
	join     *lookupJoin
	versions *versions
	clock    *flow.Clock
	grace    int64
}

func joinVersions(join *lookupJoin, in *flow.Step, v *versions) {
	step := join.step
	j := &versionedJoin{queue: newQueue(step, join.Waiting), join: join, versions: v, grace: duration(join.Grace)}
	j.clock = step.NewFollowingClock(j)
	v.joins = append(v.joins, j)
	step.Read(in, flow.Updated, func(e *flow.Event) { j.take(flow.Updated, e) })
	step.Read(in, flow.Removed, func(e *flow.Event) { j.take(flow.Removed, e) })
	step.Read(in, flow.Expired, func(e *flow.Event) { j.passRemoval(flow.Expired, e) })
}

func (j *versionedJoin) take(kind flow.Kind, e *flow.Event) {
	if !j.clock.Take(e.Time) {
		return
	}
	if j.isReady(e.Time) && j.first() > e.Time {
		j.answer(kind, e)
	} else {
		j.add(kind, e, e.Time)
	}
}

func (j *versionedJoin) isReady(time int64) bool {
	return (j.grace == 0 || time+j.grace <= j.clock.Watermark(0)) && time < j.versions.source.Topic.Unread()
}

func (j *versionedJoin) answer(kind flow.Kind, e *flow.Event) {
	if kind != flow.Updated {
		j.step.Emit(kind, e)
		return
	}
	if e.Time > j.clock.Own() {
		j.clock.SetOwn(e.Time)
	}
	j.join.join(e)
}

// noteVersion counts a version that comes too late for a record already joined. A record that is
// stamped ahead of the wall clock has only one counted, or else all later versions would be.
func (j *versionedJoin) noteVersion(time int64) {
	if time <= j.clock.Own() {
		j.step.Overtaken++
		j.clock.SetOwn(min(j.clock.Own(), j.step.Graph.Wall))
	}
}

// Due implements flow.Timed.
func (j *versionedJoin) Due() bool { return j.first() != state.Never && j.isReady(j.first()) }

// Fire implements flow.Timed.
func (j *versionedJoin) Fire() { j.release(j.answer) }

// Passes implements flow.Timed.
func (j *versionedJoin) Passes() int64 { return min(j.clock.Watermark(0)-j.grace, j.first()) }

// Wait implements flow.Timed.
func (j *versionedJoin) Wait() int64 {
	if j.grace == 0 {
		return watermark.Forever
	}
	return waitFor(j.records, j.clock.Watermark(0)-j.grace)
}
