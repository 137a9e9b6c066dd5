package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A tableJoin is what the joins of two tables share.
type tableJoin struct {
	*keeper
	kind          layout.JoinType
	joiner        Joiner
	left, right   *Table
	lefts, rights *lookup
}

func newTableJoin(step *flow.Step, left, right *Table, codecs Codecs, kind layout.JoinType, joiner Joiner) tableJoin {
	j := tableJoin{newKeeper(step, codecs), kind, joiner, left, right, left.lookUpEach(), right.lookUpEach()}
	j.expires = left.keeper.expires || right.keeper.expires
	return j
}

// readChanges has take called with each change to the rows of one side.
func (j *tableJoin) readChanges(side *Table, take func(*flow.Event)) {
	side.needOld()
	side.readUpdates(j.step, func(e *flow.Event) {
		if !e.Tombstone || e.Change.HadOld || e.Change.Coalesced {
			take(e)
		}
	})
	j.step.Read(side.Step, flow.Removed, take)
}

// yields reports whether the join has a row for sides that are there or not.
func (j *tableJoin) yields(hasLeft, hasRight bool) bool {
	switch j.kind {
	case layout.OuterJoin:
		return hasLeft || hasRight
	case layout.LeftJoin:
		return hasLeft
	default:
		return hasLeft && hasRight
	}
}

// set makes a key's row anew.
func (j *tableJoin) set(cause *flow.Meta, key untyped.Ref, left, right half) {
	row, ok := j.open(key)
	if !ok {
		return
	}
	m := cause.At(cause.Time)
	if left.exists {
		m.Time = max(m.Time, left.time)
	} else {
		left = j.lefts.missing()
	}
	if right.exists {
		m.Time = max(m.Time, right.time)
	} else {
		right = j.rights.missing()
	}
	m.Tombstone = !j.yields(left.exists, right.exists)
	if !m.Tombstone {
		j.joiner.Join(key, left.value, right.value, left.exists, right.exists, j.current)
	}
	j.write(&m, key, row, j.current)
}

// expireWith follows the expiry of one side's row. The result expires with it, unless the other side
// keeps its row for good, and that makes a result alone.
func (j *tableJoin) expireWith(e *flow.Event, key untyped.Ref, other *Table, left, right half) {
	if j.yields(left.exists, right.exists) && !other.keeper.expires {
		if e.Change.HadOld {
			j.set(&e.Meta, key, left, right)
		}
	} else if row, ok := j.open(key); ok {
		j.expire(key, row)
	}
}

// JoinTables keeps the join of two tables by key.
func JoinTables(step *flow.Step, left, right *Table, codecs Codecs, kind layout.JoinType, joiner Joiner) *Table {
	j := newTableJoin(step, left, right, codecs, kind, joiner)
	j.readChanges(left, func(e *flow.Event) { j.set(&e.Meta, e.Key, halfOf(e), j.rights.get(step, e.Key)) })
	j.readChanges(right, func(e *flow.Event) { j.set(&e.Meta, e.Key, j.lefts.get(step, e.Key), halfOf(e)) })
	step.Read(left.Step, flow.Expired, func(e *flow.Event) { j.expireWith(e, e.Key, right, half{}, j.rights.get(step, e.Key)) })
	step.Read(right.Step, flow.Expired, func(e *flow.Event) { j.expireWith(e, e.Key, left, j.lefts.get(step, e.Key), half{}) })
	return j.table()
}

// A ForeignKey is a user's function that sets the key which a row names, if it names one.
type ForeignKey func(key, v, foreign untyped.Ref) bool

type foreignJoin struct {
	tableJoin
	foreignKey ForeignKey
	// referrers has an entry, the foreign key and then the key, for each left row that has a foreign key.
	referrers *state.Sorted

	foreign, referrer untyped.Ref
	entry, oldEntry   []byte
}

// JoinForeignKey keeps the join of each left row with the right row that it names.
func JoinForeignKey(step *flow.Step, left, right *Table, codecs Codecs, kind layout.JoinType, foreignKey ForeignKey, joiner Joiner) *Table {
	j := &foreignJoin{
		tableJoin: newTableJoin(step, left, right, codecs, kind, joiner), foreignKey: foreignKey,
		referrers: step.Store.Sorted(layout.PartLeft), foreign: right.Keys().Type.New(), referrer: codecs.Keys.Type.New(),
	}
	j.readChanges(left, j.updateLeft)
	j.readChanges(right, func(e *flow.Event) {
		j.eachReferrer(e.Key, func(row half) { j.set(&e.Meta, j.referrer, row, halfOf(e)) })
	})
	step.Read(left.Step, flow.Expired, j.expireLeft)
	step.Read(right.Step, flow.Expired, func(e *flow.Event) {
		j.eachReferrer(e.Key, func(row half) { j.expireWith(e, j.referrer, left, row, half{}) })
	})
	return j.table()
}

// appendPrefix appends what begins the entries of the rows that name a key.
func (j *foreignJoin) appendPrefix(dst []byte, foreign untyped.Ref) (_ []byte, err error) {
	j.key, err = j.right.Keys().Append(j.key[:0], foreign)
	return layout.AppendKey(dst, j.key), err
}

// reference sets j.foreign to the key that a left row names, and appends the row's entry. It appends
// nothing for a row that names none.
func (j *foreignJoin) reference(dst []byte, key, v untyped.Ref) (entry []byte, err error) {
	if !j.foreignKey(key, v, j.foreign) {
		return dst, nil
	}
	if entry, err = j.appendPrefix(dst, j.foreign); err == nil {
		entry, err = j.Keys.Append(entry, key)
	}
	if err != nil {
		return dst, err
	}
	return entry, nil
}

// findOldEntry sets j.oldEntry to that of a left row before a change.
func (j *foreignJoin) findOldEntry(e *flow.Event) {
	j.oldEntry = j.oldEntry[:0]
	if e.Change.HadOld {
		forgiving(func() { j.oldEntry, _ = j.reference(j.oldEntry, e.Key, e.Change.Old) })
	}
}

func (j *foreignJoin) updateLeft(e *flow.Event) {
	j.findOldEntry(e)
	j.entry = j.entry[:0]
	if !e.Tombstone {
		var err error
		j.entry, err = j.reference(j.entry, e.Key, e.Value)
		if !j.step.Check(err) {
			return
		}
	}
	if len(j.oldEntry) > 0 && !bytes.Equal(j.oldEntry, j.entry) {
		j.referrers.Delete(j.oldEntry)
	}
	var right half
	if len(j.entry) > 0 {
		j.referrers.Put(j.entry, nil)
		right = j.rights.get(j.step, j.foreign)
	}
	j.set(&e.Meta, e.Key, halfOf(e), right)
}

func (j *foreignJoin) expireLeft(e *flow.Event) {
	j.findOldEntry(e)
	if len(j.oldEntry) > 0 {
		j.referrers.Delete(j.oldEntry)
	}
	if row, ok := j.open(e.Key); ok {
		j.expire(e.Key, row)
	}
}

// eachReferrer visits the left rows that name a key, each with its own key in j.referrer.
func (j *foreignJoin) eachReferrer(foreign untyped.Ref, visit func(row half)) {
	prefix, err := j.appendPrefix(nil, foreign)
	if !j.step.Check(err) {
		return
	}
	j.referrers.Walk(prefix, store.After(prefix), func(entry, _ []byte) bool {
		if !j.step.Store.Check(j.Keys.Decode(entry[len(prefix):], j.referrer)) {
			return false
		}
		row := j.lefts.get(j.step, j.referrer)
		j.entry = j.entry[:0]
		if row.exists {
			forgiving(func() { j.entry, _ = j.reference(j.entry, j.referrer, row.value) })
		}
		// If both sides come from one record, the left update may be yet to arrive.
		if bytes.Equal(j.entry, entry) {
			visit(row)
		}
		return !j.step.HasFailed()
	})
}
