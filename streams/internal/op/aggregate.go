package op

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// skips reports, and counts, a record that aggregations have no use for.
func skips(step *flow.Step, e *flow.Event) bool {
	if e.NoKey || e.Tombstone {
		step.Dropped++
		return true
	}
	return false
}

// Aggregate folds each key's values into a row. Each of the step's inputs has a folder.
func Aggregate(step *flow.Step, codecs Codecs, folders ...*Folder) *Table {
	k := newKeeper(step, codecs)
	k.previewKeys()
	step.IgnoresValues = !slices.ContainsFunc(folders, func(f *Folder) bool { return !f.Counts })
	step.IgnoresKeys = step.IgnoresValues
	if folders[0].Counts && k.storesInt64 {
		step.Preview.TakeColumn = k.countColumn
	}
	for i, folder := range folders {
		fold := func(e *flow.Event, row state.RowID) { k.fold(&e.Meta, e.Key, row, addend{folder, e.Value, e.Time}) }
		if len(folders) == 1 && !folder.Counts {
			fold = newSpeculator(k, folder).fold
		}
		step.Read(step.Inputs[i], flow.Updated, func(e *flow.Event) {
			if skips(step, e) {
				return
			}
			if row, ok := k.openRecord(e); ok {
				fold(e, row)
			}
		})
	}
	return k.table()
}

func (k *keeper) countColumn(first int, times []int64) {
	preview := &k.step.Preview
	for i, time := range times {
		if preview.Results.Outcomes[first+i] == flow.Kept {
			k.rows.IncrementForGood(preview.Open(first+i), time)
		}
	}
}

// count is fold for a Folder that Counts, if the keeper storesInt64. It changes the row in place.
func (k *keeper) count(cause *flow.Meta, key untyped.Ref, row state.RowID, time int64) {
	k.begin(cause, key, row, k.needsOld)
	*untyped.As[int64](k.current), k.event.Time = k.rows.Increment(row, time)
	k.event.NoKey, k.event.Tombstone = false, false
	k.event.Value = k.current
	k.step.Emit(flow.Updated, &k.event)
}

type regrouping struct {
	step           *flow.Step
	keys           *state.Keys
	groupOf        func(key, v, group untyped.Ref)
	from, to       untyped.Ref
	fromKey, toKey []byte
	event          flow.Event
	change         flow.Change
}

// Regroup turns a table's updates into one event for each group that they touch. There, the old value
// leaves the group if HadOld, and the new one enters it unless the event is a tombstone. The change's Row is the table's.
func Regroup(step *flow.Step, in *Table, keys *state.Keys, groupOf func(key, v, group untyped.Ref)) {
	r := &regrouping{step: step, keys: keys, groupOf: groupOf, from: keys.Type.New(), to: keys.Type.New()}
	in.needOld()
	in.readUpdates(step, r.take)
	if in.keeper.expires {
		step.Read(in.Step, flow.Expired, r.expire)
	}
}

// expire tells a group of a row that stays in it for good.
func (r *regrouping) expire(e *flow.Event) {
	if r.step.Readers(flow.Expired) > 0 && e.Change.HadOld && forgiving(func() { r.groupOf(e.Key, e.Change.Old, r.from) }) {
		r.emit(flow.Expired, e, r.from, true, false)
	}
}

func (r *regrouping) take(e *flow.Event) {
	enters := !e.Tombstone
	leaves := e.Change.HadOld && forgiving(func() { r.groupOf(e.Key, e.Change.Old, r.from) })
	if enters {
		r.groupOf(e.Key, e.Value, r.to)
	}
	if leaves && (!enters || !r.stays()) {
		r.emit(flow.Updated, e, r.from, true, false)
		leaves = false
	}
	if enters {
		r.emit(flow.Updated, e, r.to, leaves, true)
	}
}

// stays leaves a key that cannot be encoded for the next step to report.
func (r *regrouping) stays() bool {
	var fromErr, toErr error
	r.fromKey, fromErr = r.keys.Append(r.fromKey[:0], r.from)
	r.toKey, toErr = r.keys.Append(r.toKey[:0], r.to)
	return fromErr == nil && toErr == nil && bytes.Equal(r.fromKey, r.toKey)
}

func (r *regrouping) emit(kind flow.Kind, e *flow.Event, group untyped.Ref, leaves, enters bool) {
	r.change = flow.Change{Old: e.Change.Old, HadOld: leaves, Row: e.Change.Row}
	r.event = flow.Event{Meta: e.At(e.Time), Key: group, Value: e.Value, Change: &r.change}
	r.event.Tombstone = !enters
	r.step.Emit(kind, &r.event)
}

// AggregateGroups reads a Regroup, and keeps a row for each group that has ever had a member,
// but for a count whose last member is erased.
func AggregateGroups(step, in *flow.Step, codecs Codecs, add, subtract *Folder) *Table {
	k := newKeeper(step, codecs)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		row, ok := k.open(e.Key)
		if !ok {
			return
		}
		subtract := subtract
		if k.retracting && add.Counts {
			subtract = lastOut(subtract)
		}
		addends := make([]addend, 0, 2)
		// A store that was started empty has groups that it never added to.
		if e.Change.HadOld && k.rows.Exists(row) {
			addends = append(addends, addend{subtract, e.Change.Old, e.Time})
		}
		if !e.Tombstone {
			addends = append(addends, addend{add, e.Value, e.Time})
		}
		k.fold(&e.Meta, e.Key, row, addends...)
	})
	return k.table()
}
