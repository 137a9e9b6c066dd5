package op

import (
	"bytes"
	"math"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// versions is a table that has each key's newest version as its row, and the versions that can
// still be asked for in a history. The own time of its clock is one that the history has been cut back from.
type versions struct {
	*keeper
	clock  *flow.Clock
	span   int64 // of the history
	source *flow.Step
	joins  []*versionedJoin

	// deleted has the time of each key whose newest version is a tombstone.
	deleted *state.Rows
	// history is by key, then newest first. A value is layout.Deleted, or layout.Present and the version's bytes.
	history buffer
	// expiry has the keys of the history by the times of their versions.
	expiry *state.Schedule

	version []byte
}

// Versioned keeps a table that can be looked up by time, for a span back from its watermark.
func Versioned(step, in *flow.Step, codecs Codecs, span int64) *Table {
	s := step.Store
	v := &versions{
		keeper: newKeeper(step, codecs), span: span, source: in, deleted: s.Rows(layout.PartRight, nil),
		history: newBuffer(s, layout.PartHistory), expiry: s.Schedule(layout.PartExpiry),
	}
	v.clock = step.NewClock(v)
	step.Read(in, flow.Updated, v.take)
	table := v.table()
	table.versions = v
	return table
}

// horizon returns the earliest time that can be written or looked up. The history waits for the joins that read it.
func (v *versions) horizon() int64 {
	from := v.clock.Watermark(0)
	if !v.step.Graph.OneClock {
		for _, j := range v.joins {
			from = min(from, j.clock.PassedOn())
		}
	}
	return max(from, v.clock.Own()) - v.span
}

func historyKey(key []byte, time int64) []byte { return layout.AppendWindow(nil, key, ^time, 0) }

func (v *versions) take(e *flow.Event) {
	for _, j := range v.joins {
		j.noteVersion(e.Time) // a replay waits for a record without a key too
	}
	if e.NoKey {
		v.step.Dropped++
		return
	}
	if !v.clock.Take(e.Time) {
		return
	}
	if e.Time < max(v.horizon(), v.clock.CappedMark(&e.Meta)-v.span) {
		v.step.DropLate(0, e)
		return
	}
	row, ok := v.open(e.Key)
	if !ok || !v.remember(e) {
		return
	}
	deletion := v.deleted.Open(v.key)
	_, rowTime, exists := v.rows.Get(row)
	_, deletedAt, isDeleted := v.deleted.Get(deletion)
	if exists && e.Time < rowTime || isDeleted && e.Time < deletedAt {
		return
	}
	if e.Tombstone {
		v.deleted.Set(deletion, e.Time, nil)
	} else if isDeleted {
		v.deleted.Delete(deletion)
	}
	v.write(&e.Meta, e.Key, row, e.Value)
}

// remember adds a version of v.key to the history.
func (v *versions) remember(e *flow.Event) (ok bool) {
	var err error
	if e.Tombstone {
		v.version = append(v.version[:0], layout.Deleted)
	} else {
		v.version, err = state.AppendValue(append(v.version[:0], layout.Present), v.Values, e.Value)
	}
	key := historyKey(v.key, e.Time)
	v.history.records.Put(key, v.version)
	v.expiry.Ensure(e.Time, key)
	return v.step.Check(err)
}

// floor returns a key's version with the largest time at or before the given one.
func (v *versions) floor(key []byte, time int64) (found buffered, ok bool) {
	v.history.records.Scan(historyKey(key, time), historyKey(key, math.MinInt64), func(stored, version []byte) bool {
		found, ok = v.history.parse(bytes.Clone(stored), bytes.Clone(version))
		found.time = ^found.time
		return false
	})
	return found, ok
}

// asOf sets a variable to a key's value at a time. Behind the horizon only the newest version is known.
func (v *versions) asOf(key []byte, time int64, into untyped.Ref) (versionTime int64, exists bool) {
	row := v.rows.Open(key)
	_, newest, exists := v.rows.Get(row)
	if exists && newest <= time {
		return v.rows.Decode(row, into)
	}
	if time < v.horizon() {
		return 0, false
	}
	version, ok := v.floor(key, time)
	if !ok || len(version.value) == 0 || version.value[0] == layout.Deleted {
		return 0, false
	}
	return version.time, v.step.Store.Check(v.Values.Decode(version.value[1:], into))
}

// Due implements flow.Timed. Writes can still come at the horizon itself, so only what is behind it is final.
func (v *versions) Due() bool { return v.expiry.Due(v.horizon() - 1) }

// Fire implements flow.Timed. It drops the version that one behind the horizon has replaced, and that one too if it is a deletion.
func (v *versions) Fire() {
	v.clock.SetOwn(v.horizon() + v.span)
	time, stored := v.expiry.Pop()
	key, _, err := layout.CutKey(stored)
	if !v.step.Store.Check(err) {
		return
	}
	if older, ok := v.floor(key, time-1); ok {
		v.history.records.Delete(older.key)
	}
	if version, _ := v.history.records.Get(stored); !bytes.Equal(version, []byte{layout.Deleted}) {
		return
	}
	v.history.records.Delete(stored)
	deletion := v.deleted.Open(key)
	if _, deletedAt, isDeleted := v.deleted.Get(deletion); isDeleted && deletedAt == time {
		v.deleted.Delete(deletion)
	}
}

// Passes implements flow.Timed.
func (v *versions) Passes() int64 { return v.clock.Watermark(0) }

// Wait implements flow.Timed. No result waits for the history to be cut.
func (*versions) Wait() int64 { return watermark.Forever }
