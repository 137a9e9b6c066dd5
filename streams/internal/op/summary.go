package op

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Measure says what to compute of each group: a sum, a mean, a ranking or a distinct count.
type Measure struct {
	Kind layout.Kind
	// Of sets a variable to a value's operand, which is what is added up, ranked or counted.
	Of func(v, operand untyped.Ref)
	// Operands has the type of that variable, and writes it in a form that sorts.
	Operands *state.Keys
	// Ranks is the most values that a ranking's list has. It is zero if the row is one value.
	Ranks int
	// Elements encodes each value of such a list.
	Elements *untyped.Codec
}

// A calculator works out a measure, for one group at a time. Between groups it remembers nothing, and it
// changes the store only through journaled calls, so a failure leaves nothing to clean up.
type calculator interface {
	// begin takes up a group as if it were empty. The key is its row's.
	begin(key []byte)
	// include adds all that a row stands for. It is called for the group's own row, or for each session
	// that merges into it. The slices are valid until the group is saved.
	include(summary, row []byte)
	// add and remove are for the value whose operand is in the summarizer's variable.
	add(of member)
	remove(of member)
	// save returns the group as it is to be stored, and is told if that is under a new key. The slices are valid until the next begin.
	save(moved bool) saved
}

// A member is a record of a group, or a row of a grouped table.
type member struct {
	value untyped.Ref
	time  int64
	key   []byte // the stored one of a row
}

// A saved is a group's new state.
type saved struct {
	summary, row []byte
	// untouched says that the group is as it was stored, and empty that it has no members left.
	untouched, empty bool
}

// A summarizer keeps a measure of each group. The group's row is the result and nothing else, so that the table is
// like any other. What it takes to go on from there is in the group's summary, and in entries for its members.
type summarizer struct {
	*keeper
	*Measure
	calculator calculator
	operand    untyped.Ref
	// summaries is nil if the row is all that the calculator needs.
	summaries *state.Rows
	// sets is set if the groups' members must be removed when their windows expire.
	sets *distinctCount
}

// newSummarizer is told whether members can leave, and whether groups can merge.
func newSummarizer(k *keeper, m *Measure, retracts, merges bool) *summarizer {
	s := &summarizer{keeper: k, Measure: m, operand: m.Operands.Type.New()}
	needsSummaries := true
	switch m.Kind {
	case layout.KindSum, layout.KindMean:
		t := newTotal(s, retracts)
		s.calculator, needsSummaries = t, !t.inRow
	case layout.KindDistinct:
		needsSummaries = k.expires || merges
		d := newDistinctCount(s, retracts, needsSummaries)
		s.calculator = d
		if k.expires {
			s.sets = d
		}
	default:
		s.calculator = newRanking(s, retracts)
	}
	if needsSummaries {
		s.summaries = k.step.Store.Rows(layout.PartSummaries, nil)
	}
	k.summarizer = s
	return s
}

// Summarize keeps a measure of each key's records.
func Summarize(step *flow.Step, codecs Codecs, m *Measure) *Table {
	s := newSummarizer(newKeeper(step, codecs), m, false, false)
	s.previewKeys()
	step.Read(step.Inputs[0], flow.Updated, func(e *flow.Event) {
		if skips(step, e) {
			return
		}
		if row, ok := s.openRecord(e); ok {
			s.addAll(&e.Meta, e.Key, row, addend{value: e.Value, time: e.Time})
		}
	})
	return s.table()
}

// SummarizeWindows has a windowed aggregation keep a measure of each window, in place of calling its folder.
func SummarizeWindows(windows *Table, m *Measure, sessions bool) {
	newSummarizer(windows.keeper, m, false, sessions)
}

// SummarizeGroups reads a Regroup of the table from, and keeps a measure of each group that has members.
func SummarizeGroups(step, in *flow.Step, from *Table, codecs Codecs, m *Measure) *Table {
	s := newSummarizer(newKeeper(step, codecs), m, true, false)
	step.Read(in, flow.Updated, func(e *flow.Event) {
		row, ok := s.open(e.Key)
		if !ok {
			return
		}
		key := from.keeper.rows.Key(e.Change.Row)
		group := s.load(row)
		// A store that was started empty has groups that it never added to.
		if e.Change.HadOld && group.exists && s.takeOld(e.Change.Old) {
			s.calculator.remove(member{e.Change.Old, e.Time, key})
		}
		if !e.Tombstone {
			s.add(member{e.Value, e.Time, key})
		}
		s.store(e.At(group.timeWith(e.Time)), e.Key, group, s.calculator.save(false))
	})
	if r, ok := s.calculator.(*ranking); ok {
		step.Read(in, flow.Expired, func(e *flow.Event) {
			row, ok := s.open(e.Key)
			if ok && s.rows.Exists(row) && s.takeOld(e.Change.Old) {
				group := s.load(row)
				r.settle(member{e.Change.Old, e.Time, from.keeper.rows.Key(e.Change.Row)})
				s.store(e.At(group.time), e.Key, group, r.save(false))
			}
		})
	}
	return s.table()
}

// takeOld finds the operand of a row's old value, and reports whether it has one.
func (s *summarizer) takeOld(v untyped.Ref) bool { return forgiving(func() { s.Of(v, s.operand) }) }

func (s *summarizer) add(m member) {
	s.Of(m.value, s.operand)
	s.calculator.add(m)
}

// A group is the place of a row and of its summary, and how the row was found.
type group struct {
	row, summary state.RowID
	time         int64
	exists       bool
}

func (g *group) timeWith(time int64) int64 {
	if g.exists {
		return max(g.time, time)
	}
	return time
}

func (s *summarizer) find(row state.RowID) group {
	g := group{row: row}
	_, g.time, g.exists = s.rows.Get(row)
	if s.summaries != nil {
		g.summary = s.summaries.Open(s.rows.Key(row))
	}
	return g
}

// load has the calculator take up a row's group.
func (s *summarizer) load(row state.RowID) group {
	g := s.find(row)
	s.calculator.begin(s.rows.Key(row))
	s.include(g)
	return g
}

func (s *summarizer) include(g group) {
	if g.exists {
		row, _, _ := s.rows.Get(g.row)
		s.calculator.include(s.summaryOf(g), row)
	}
}

func (s *summarizer) summaryOf(g group) (summary []byte) {
	if s.summaries != nil {
		summary, _, _ = s.summaries.Get(g.summary)
	}
	return summary
}

// addAll is keeper.fold. It is given one record or more.
func (s *summarizer) addAll(cause *flow.Meta, key untyped.Ref, row state.RowID, records ...addend) {
	g := s.load(row)
	time := g.timeWith(records[0].time)
	for _, record := range records {
		s.add(member{value: record.value, time: record.time})
		time = max(time, record.time)
	}
	s.store(cause.At(time), key, g, s.calculator.save(false))
}

// store writes a group, and emits its row if that has changed.
func (s *summarizer) store(m flow.Meta, key untyped.Ref, g group, next saved) {
	switch {
	case next.untouched || s.step.HasFailed():
	case next.empty:
		s.drop(&m, key, g)
	default:
		if s.summaries != nil {
			s.summaries.Set(g.summary, 0, next.summary)
		}
		if before, _, _ := s.rows.Get(g.row); !g.exists || !bytes.Equal(before, next.row) {
			s.writeEncoded(&m, key, g.row, next.row)
		}
	}
}

// drop deletes a group's row and its summary.
func (s *summarizer) drop(m *flow.Meta, key untyped.Ref, g group) {
	if s.summaries != nil {
		s.summaries.Delete(g.summary)
	}
	m.Tombstone = true
	s.write(m, key, g.row, untyped.Ref{})
}

// mergeSessions is sessions.replace.
func (s *summarizer) mergeSessions(w *sessions, e *flow.Event, merged bounds) {
	target := s.find(s.rows.Open(w.windowKey(merged.start, merged.end)))
	if target.exists && !slices.Contains(w.joined, merged) { // a wrong system clock has closed it
		s.forgetWindow(s.rows.Key(target.row))
	}
	s.calculator.begin(s.rows.Key(target.row))
	for _, b := range w.joined {
		s.include(s.find(s.rows.Open(w.windowKey(b.start, b.end))))
	}
	s.add(member{value: e.Value, time: e.Time})
	next := s.calculator.save(true)
	for _, b := range w.joined {
		if b != merged {
			deletion := e.At(b.end)
			s.drop(&deletion, w.window, s.find(w.openWindow(e, b.start, b.end)))
		}
	}
	s.Keys.SetWindow(w.window, e.Key, merged.start, merged.end)
	s.store(e.At(merged.end), w.window, target, next)
}

// The next three methods are for windows, and do nothing on those without a summarizer.

// forgetWindow removes what is kept beside a row that has expired.
func (s *summarizer) forgetWindow(key []byte) {
	if s == nil || s.summaries == nil {
		return
	}
	id := s.summaries.Open(key)
	if summary, _, exists := s.summaries.Get(id); exists && s.sets != nil {
		s.sets.discard(key, summary)
	}
	s.summaries.Delete(id)
}

// sweepIsDue reports whether an expired window still has members, and sweep then removes some.
func (s *summarizer) sweepIsDue() bool { return s != nil && s.sets != nil && s.sets.sweeps.Due(0) }

func (s *summarizer) sweep() { s.sets.sweep() }

// appendMemberPrefix appends what the keys of a group's members begin with.
func (s *summarizer) appendMemberPrefix(dst, key []byte) []byte {
	if s.Keys.Inner != nil {
		return append(dst, key...) // no window's key is a prefix of another's
	}
	return layout.AppendKey(dst, key)
}

var errSummary = errors.New("a group's summary is malformed")

// A summaryReader takes the fields off the front of a summary. After a malformed one, it gives zeros.
type summaryReader struct {
	rest []byte
	err  error
}

func (r *summaryReader) fail() { r.rest, r.err = nil, errSummary }

func (r *summaryReader) int() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// length reads a number from zero to most.
func (r *summaryReader) length(most int) int {
	n := r.int()
	if n < 0 || n > int64(most) {
		r.fail()
		return 0
	}
	return int(n)
}

// bytes reads what appendSized wrote.
func (r *summaryReader) bytes() []byte {
	size := r.int()
	if size < 0 || size > int64(len(r.rest)) {
		r.fail()
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

func appendSized(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}
