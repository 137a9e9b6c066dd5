package op

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Rows between these sizes are worth keeping decoded. Near the limit on a value's size each
// update is encoded, so that the record which passes the limit is the one that fails.
const (
	minGrowingBytes = 256
	maxGrowingBytes = state.MaxValueBytes / 4
)

// An accumulator is a large row that stays decoded until the round ends. Decoding and encoding it for
// each record would make a list that grows cost the square of its length.
//
// A fold changes it in place, which cannot be undone. So it keeps what it takes to be made again: its
// encoding at some time, and the addends since. And those are folded only once the rest of their record's
// work has succeeded, so that only a failure of a fold has it made again.
type accumulator struct {
	base     []byte
	baseTime int64
	log      []loggedAddend
	logBytes int

	// sum has the first folded addends of the log in it. It must be made again if folded is negative.
	sum    sum
	folded int
}

type loggedAddend struct {
	addend
	key untyped.Ref
}

// grows reports whether a row is to have an accumulator.
func (k *keeper) grows(row state.RowID, addends []addend) bool {
	if k.eachValueIsRead || k.Values.Type.Flat() {
		return false
	}
	encoded, _, _ := k.rows.Get(row)
	if a := k.growing[row]; a != nil {
		encoded = a.base
	}
	return minGrowingBytes <= len(encoded) && len(encoded) <= maxGrowingBytes && k.Values.Faithful() && k.Keys.Type.CanDeepCopy() &&
		!slices.ContainsFunc(addends, func(a addend) bool { return !a.folder.Values.CanDeepCopy() })
}

// setGrowing gives a row an accumulator, or none.
func (k *keeper) setGrowing(row state.RowID, a *accumulator) {
	set := func(a *accumulator) {
		if a == nil {
			delete(k.growing, row)
		} else {
			k.growing[row] = a
		}
	}
	if k.growing == nil {
		k.growing = map[state.RowID]*accumulator{}
	}
	if before := k.growing[row]; before != a {
		k.step.Graph.State.Journal.OnUndo(func() { set(before) })
		set(a)
	}
}

// accumulatorOf returns that of a row that grows. The row's own bytes then mean nothing until it is stored.
func (k *keeper) accumulatorOf(row state.RowID) *accumulator {
	const decodedBytesPerByte = 4
	if a := k.growing[row]; a != nil {
		return a
	}
	encoded, time, _ := k.rows.Get(row)
	a := &accumulator{base: bytes.Clone(encoded), baseTime: time, sum: sum{value: k.Values.Type.New()}, folded: -1}
	k.setGrowing(row, a)
	k.rows.Set(row, time, nil)
	k.step.Graph.State.Charge(decodedBytesPerByte * len(a.base))
	return a
}

// grow is fold for a row that has an accumulator. Only a Coalesce reads its event, which has no value.
func (k *keeper) grow(cause *flow.Meta, key untyped.Ref, row state.RowID, addends []addend) {
	const addendBytes = 64
	set, a := k.step.Graph.State, k.accumulatorOf(row)
	length, logBytes := len(a.log), a.logBytes
	set.Journal.OnUndo(func() {
		a.log, a.logBytes = a.log[:length], logBytes
		if a.folded > length {
			a.folded = -1
		}
	})
	for _, next := range addends {
		logged := loggedAddend{addend{next.folder, next.folder.Values.New(), next.time}, k.Keys.Type.New()}
		a.logBytes += addendBytes + next.folder.Values.Size()
		a.logBytes += next.folder.Values.DeepCopy(logged.value, next.value) + k.Keys.Type.DeepCopy(logged.key, key)
		a.log = append(a.log, logged)
	}
	set.Charge(a.logBytes - logBytes)
	k.step.Defer(func() { k.catchUp(row) })

	m := cause.At(cause.Time)
	k.begin(&m, key, row, false)
	k.event.Value = k.Values.Type.Zero()
	k.step.Emit(flow.Updated, &k.event)
}

// catchUp folds a row's addends. Once they outweigh its encoding, that is made anew, which
// bounds the log and still costs each record a constant.
func (k *keeper) catchUp(row state.RowID) {
	const logBytesPerByte = 8
	a := k.growing[row]
	if a == nil {
		return
	}
	k.foldLog(a)
	if a.sum.exists && a.logBytes < min(logBytesPerByte*len(a.base), maxGrowingBytes) {
		return
	}
	k.storeAccumulator(row)
}

func (k *keeper) foldLog(a *accumulator) {
	folded := a.folded
	a.folded = -1 // in case a fold panics
	if folded < 0 {
		folded = 0
		a.sum.time, a.sum.exists = a.baseTime, true
		if !k.step.Store.Check(k.Values.Decode(a.base, a.sum.value)) {
			return
		}
	}
	for _, next := range a.log[folded:] {
		// The accumulator may take over parts of what it is given, and change them later.
		if values := next.folder.Values; !values.Flat() {
			logged := next.value
			next.value = values.New()
			values.DeepCopy(next.value, logged)
		}
		a.sum.add(k.Values.Type, next.key, &next.addend)
	}
	a.folded = len(a.log)
}

// storeAccumulator makes a row an ordinary one again, if it has an accumulator.
func (k *keeper) storeAccumulator(row state.RowID) {
	if a := k.growing[row]; a != nil {
		k.step.Check(k.encodeAccumulator(row, a))
		k.setGrowing(row, nil)
	}
}

func (k *keeper) encodeAccumulator(row state.RowID, a *accumulator) (err error) {
	k.foldLog(a)
	if !a.sum.exists {
		k.rows.Delete(row)
		return nil
	}
	k.encoded, err = state.AppendValue(k.encoded[:0], k.Values, a.sum.value)
	k.rows.Set(row, a.sum.time, k.encoded)
	return err
}

// storeAccumulators ends a round.
func (k *keeper) storeAccumulators() {
	for row, a := range k.growing {
		k.step.Store.Check(k.encodeAccumulator(row, a))
	}
	k.growing = nil
}

// moveAccumulator deletes a row that grows, as write does, and hands its value on to a row that has none.
func (k *keeper) moveAccumulator(m *flow.Meta, key untyped.Ref, from, to state.RowID) {
	a := k.accumulatorOf(from)
	k.write(m, key, from, untyped.Ref{})
	k.setGrowing(to, a)
	k.rows.Set(to, a.baseTime, nil)
}
