package op

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// sweptAtOnce is how many values of an expired window one unit of work removes.
const sweptAtOnce = 32

// A distinctCount calculates how many different operands a group has. Each is an entry of the store, and has
// in place of a time the number of the group's rows that have it.
//
// Most records repeat a value, so the entries are cached rows, which are quick to find but cannot be scanned. Where
// windows expire or merge, each entry therefore names the one that was added before it, and the summary names the last.
// Such a set goes by a number rather than by its window, so a session that grows moves no entry.
type distinctCount struct {
	s        *summarizer
	members  *state.Rows
	retracts bool
	// numbers is set if the entries are linked, and sweeps if their windows expire.
	numbers *state.Numbers
	sweeps  *state.Schedule

	// These are of the group in hand.
	key      []byte
	set      valueSet
	included bool
	touched  bool

	other               valueSet
	count               untyped.Ref
	value, entry        []byte
	encodedSet, encoded []byte
}

// A valueSet is the place of a group's entries.
type valueSet struct {
	prefix       []byte // of their keys
	number, size int64
	last         []byte
}

var errLink = errors.New("a window's distinct value is missing")

func newDistinctCount(s *summarizer, retracts, linked bool) *distinctCount {
	store := s.step.Store
	d := &distinctCount{s: s, members: store.Rows(layout.PartMembers, nil), retracts: retracts, count: s.Values.Type.New()}
	if linked {
		d.numbers, _ = store.Numbers(layout.PartSetNumber, 0)
	}
	if s.expires {
		d.sweeps = store.Schedule(layout.PartSweep)
	}
	return d
}

func (d *distinctCount) begin(key []byte) {
	d.key, d.included, d.touched = key, false, false
	d.set.size, d.set.last = 0, d.set.last[:0]
	if d.numbers == nil {
		d.set.prefix = d.s.appendMemberPrefix(d.set.prefix[:0], key)
	}
}

func (d *distinctCount) include(summary, row []byte) {
	if d.numbers == nil {
		d.s.step.Store.Check(d.s.Values.Decode(row, d.count))
		d.set.size = *untyped.As[int64](d.count)
		return
	}
	if !d.included {
		d.included = true
		d.decode(&d.set, d.key, summary)
		return
	}
	// Moving the smaller set into the larger moves no value more than log n times.
	d.decode(&d.other, d.key, summary)
	if d.other.size > d.set.size {
		d.set, d.other = d.other, d.set
	}
	for d.other.size > 0 && !d.s.step.HasFailed() {
		d.insert(d.other.last)
		d.pop(&d.other)
	}
}

// place gives the set of a window its number.
func (v *valueSet) place(window []byte, number int64) {
	v.number = number
	v.prefix = binary.AppendVarint(append(v.prefix[:0], window[:max(len(window)-stampBytes, 0)]...), number)
}

func (v *valueSet) append(dst []byte) []byte {
	return append(binary.AppendVarint(binary.AppendVarint(dst, v.number), v.size), v.last...)
}

func (d *distinctCount) decode(into *valueSet, window, summary []byte) {
	r := summaryReader{rest: summary}
	into.place(window, r.int())
	into.size = r.int()
	into.last = append(into.last[:0], r.rest...)
	d.s.step.Store.Check(r.err)
}

func (d *distinctCount) open(set *valueSet, value []byte) state.RowID {
	d.entry = append(append(d.entry[:0], set.prefix...), value...)
	return d.members.Open(d.entry)
}

func (d *distinctCount) add(member) {
	var err error
	d.value, err = d.s.Operands.Append(d.value[:0], d.s.operand)
	if err != nil {
		d.s.step.Check(fmt.Errorf("the value to count: %w", err))
		return
	}
	if d.numbers != nil && d.set.size == 0 {
		d.numbers.Change()
		d.numbers.Values[0]++
		d.set.place(d.key, d.numbers.Values[0])
	}
	d.insert(d.value)
}

func (d *distinctCount) insert(value []byte) {
	id := d.open(&d.set, value)
	_, rows, exists := d.members.Get(id)
	if exists {
		if d.retracts {
			d.members.Set(id, rows+1, nil)
		}
		return
	}
	d.members.Set(id, 1, d.set.last)
	d.set.size++
	d.touched = true
	if d.numbers != nil {
		d.set.last = append(d.set.last[:0], value...)
	}
}

func (d *distinctCount) remove(member) {
	var err error
	d.value, err = d.s.Operands.Append(d.value[:0], d.s.operand)
	if err != nil {
		return // it cannot have been added
	}
	id := d.open(&d.set, d.value)
	switch _, rows, exists := d.members.Get(id); {
	case rows > 1:
		d.members.Set(id, rows-1, nil)
	case exists:
		d.members.Delete(id)
		d.set.size--
		d.touched = true
	}
}

// pop removes the last entry of a linked set.
func (d *distinctCount) pop(set *valueSet) {
	id := d.open(set, set.last)
	before, _, exists := d.members.Get(id)
	if !exists {
		d.s.step.Store.Check(errLink)
	}
	set.last = append(set.last[:0], before...)
	set.size--
	d.members.Delete(id)
}

func (d *distinctCount) save(moved bool) saved {
	if !d.touched && !moved {
		return saved{untouched: true}
	}
	if d.set.size <= 0 {
		return saved{empty: true}
	}
	var err error
	*untyped.As[int64](d.count) = d.set.size
	d.encoded, err = state.AppendValue(d.encoded[:0], d.s.Values, d.count)
	d.s.step.Check(err)
	d.encodedSet = d.set.append(d.encodedSet[:0])
	return saved{summary: d.encodedSet, row: d.encoded}
}

// discard removes some entries of an expired window, and leaves the rest to later units of work.
func (d *distinctCount) discard(window, summary []byte) {
	d.decode(&d.other, window, summary)
	for range min(d.other.size, sweptAtOnce) {
		d.pop(&d.other)
	}
	if d.other.size > 0 {
		// The set's number makes the key unique, and takes the place of the window's bounds.
		key := append(d.entry[:0], window[:max(len(window)-stampBytes, 0)]...)
		key = layout.AppendInt(layout.AppendInt(key, d.other.number), d.other.number)
		d.sweeps.AddValue(0, key, d.other.append(nil))
	}
}

func (d *distinctCount) sweep() {
	summary := d.sweeps.FirstValue()
	_, window := d.sweeps.Pop()
	d.discard(window, summary)
}
