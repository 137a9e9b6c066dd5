package op

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/msgwire"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A ranking calculates the members of a group that come first by their operands: its leaders.
//
// The row has the leaders' values, which are never decoded to update it. The summary has their sort keys, and
// begins with a bar: every leader is before it, and no other member is. So most records are dealt with by one comparison.
// A stream's other members are forgotten. Those of a table are entries of the store, from which a leader is replaced.
type ranking struct {
	s     *summarizer
	order rankOrder
	limit int
	// ties says that all the leaders have one rank, and ofOperands that the row has operands rather than values.
	ties, ofOperands bool
	elements         *untyped.Codec
	others           *state.Sorted // nil unless members can leave

	// These are of the group in hand. Its stored form is parsed only once the leaders are needed.
	key          []byte
	bar, worst   []byte // empty if there is none; no entry is after worst
	summary, row []byte
	parsed       bool
	leaders      []ranked
	// settled has the sort keys of the best members that can never leave, because their windows have expired.
	settled [][]byte

	// arena has the sort keys and values that the group in hand has gained.
	arena                  []byte
	entry, end             []byte
	newSummary, newEncoded []byte
}

type ranked struct{ key, value []byte }

func newRanking(s *summarizer, retracts bool) *ranking {
	is := func(kinds ...layout.Kind) bool { return slices.Contains(kinds, s.Kind) }
	r := &ranking{s: s, limit: max(s.Ranks, 1), elements: s.Elements}
	r.order = newRankOrder(s.Operands, s.operand, is(layout.KindMax, layout.KindMaxBy, layout.KindMaxWithTies, layout.KindTop))
	r.ties = is(layout.KindMinWithTies, layout.KindMaxWithTies)
	r.ofOperands = is(layout.KindMin, layout.KindMax)
	if s.Ranks == 0 {
		r.elements = s.Values
	}
	if retracts {
		r.others = s.step.Store.Sorted(layout.PartMembers)
	}
	return r
}

func (r *ranking) begin(key []byte) {
	r.key, r.bar, r.worst, r.summary, r.row, r.parsed = key, nil, nil, nil, nil, false
	r.leaders, r.settled, r.arena = r.leaders[:0], r.settled[:0], r.arena[:0]
}

func (r *ranking) include(summary, row []byte) {
	merges := r.summary != nil || r.parsed
	if merges {
		r.parse()
	}
	reader := summaryReader{rest: summary}
	r.bar = reader.bytes()
	r.worst = reader.bytes()
	r.summary, r.row = reader.rest, row
	if r.s.step.Store.Check(reader.err) && merges {
		r.parse()
		slices.SortStableFunc(r.leaders, func(a, b ranked) int { return bytes.Compare(a.key, b.key) })
	}
}

// parse readies the group for a change.
func (r *ranking) parse() {
	r.parsed = true
	if r.summary != nil {
		var err error
		r.leaders, r.settled, err = parseRanking(r.leaders, r.settled, r.summary, r.row)
		r.s.step.Store.Check(err)
		r.summary = nil
	}
}

// parseRanking appends the leaders and the settled keys of a summary after its bounds.
func parseRanking(leaders []ranked, settled [][]byte, summary, row []byte) ([]ranked, [][]byte, error) {
	reader := summaryReader{rest: summary}
	for range reader.length(len(summary)) {
		settled = append(settled, reader.bytes())
	}
	row = row[reader.length(len(row)):] // a list's header
	for len(reader.rest) > 0 {
		key, size := reader.bytes(), reader.length(len(row))
		leaders = append(leaders, ranked{key, row[:size]})
		row = row[size:]
	}
	return leaders, settled, reader.err
}

// sortKey returns a member's rank, and then what decides between ties: a row's key, or a record's time.
func (r *ranking) sortKey(m member) (_ []byte, err error) {
	from := len(r.arena)
	r.arena, err = r.order.append(r.arena)
	if r.others != nil {
		r.arena = layout.AppendKey(r.arena, m.key)
	} else {
		r.arena = layout.AppendInt(r.arena, m.time)
	}
	return r.arena[from:], err
}

func (r *ranking) keep(b []byte) []byte {
	r.arena = append(r.arena, b...)
	return r.arena[len(r.arena)-len(b):]
}

func (r *ranking) isBarred(key []byte) bool { return len(r.bar) > 0 && bytes.Compare(key, r.bar) >= 0 }

// entryOf returns the key in the store of a member that is no leader, valid until the next call.
func (r *ranking) entryOf(key []byte) []byte {
	r.entry = append(r.s.appendMemberPrefix(r.entry[:0], r.key), key...)
	return r.entry
}

func (r *ranking) add(m member) {
	key, err := r.sortKey(m)
	if r.s.step.Check(err) {
		r.place(key, m.value)
	}
}

func (r *ranking) place(key []byte, v untyped.Ref) {
	barred := r.isBarred(key)
	if barred && r.others == nil {
		return
	}
	if r.ofOperands {
		v = r.s.operand
	}
	var err error
	from := len(r.arena)
	r.arena, err = state.AppendValue(r.arena, r.elements, v)
	value := r.arena[from:]
	switch {
	case !r.s.step.Check(err):
	case barred:
		r.putAside(ranked{key, value})
	default:
		r.parse()
		after := sort.Search(len(r.leaders), func(i int) bool { return bytes.Compare(r.leaders[i].key, key) > 0 })
		r.leaders = slices.Insert(r.leaders, after, ranked{key, value})
		r.demote()
	}
}

// putAside stores a member that is no leader.
func (r *ranking) putAside(m ranked) {
	r.others.Insert(r.entryOf(m.key), m.value)
	if bytes.Compare(m.key, r.worst) > 0 {
		r.parse()
		r.worst = m.key
	}
}

// removeAside undoes putAside. It moves a bound that is the member's sort key, which would keep an erased row's key and rank.
func (r *ranking) removeAside(key []byte) {
	r.others.Delete(r.entryOf(key))
	if bytes.Equal(key, r.bar) {
		r.parse()
		r.end = append(append(r.end[:0], r.entryOf(r.worst)...), 0)
		from := r.entryOf(key)
		r.bar = nil
		r.others.Scan(from, r.end, func(entry, _ []byte) bool {
			r.bar = r.keep(entry[len(from)-len(key):])
			return false
		})
	}
	switch {
	case len(r.bar) == 0:
		r.worst = nil
	case bytes.Equal(key, r.worst): // Sorted cannot find the entry before it, so this is the shortest bound that is still near.
		r.parse()
		r.worst = nil
		for n := 1; r.worst == nil; n++ {
			if n == len(key) || !bytes.HasPrefix(r.bar, key[:n]) {
				r.worst = store.After(key[:n])
			}
		}
	}
}

func (r *ranking) remove(m member) {
	key, err := r.sortKey(m)
	switch {
	case err != nil: // it cannot have been added
	case r.isBarred(key):
		r.removeAside(key)
	default:
		r.parse()
		i, found := slices.BinarySearchFunc(r.leaders, key, func(l ranked, key []byte) int { return bytes.Compare(l.key, key) })
		if found {
			r.leaders = slices.Delete(r.leaders, i, i+1)
		}
	}
}

// settle notes that a member can never leave. Of such members only the best can ever lead, so the others' entries go.
func (r *ranking) settle(m member) {
	key, err := r.sortKey(m)
	if err != nil {
		return
	}
	r.remove(m)
	r.parse()
	// A join can give the row's key to another row, so a number sets this one apart.
	var numbered []byte
	at, taken := 0, true
	for n := int64(0); taken; n++ {
		numbered = layout.AppendInt(slices.Clip(key), n)
		at, taken = slices.BinarySearchFunc(r.settled, numbered, bytes.Compare)
	}
	r.settled = slices.Insert(r.settled, at, numbered)
	r.place(numbered, m.value)
	for last := len(r.settled) - 1; !r.admits(last, r.settled[0], r.settled[last]); last-- {
		r.removeAside(r.settled[last])
		r.settled = r.settled[:last]
	}
}

// admits reports whether a result that begins with first has a place for key, after so many others.
func (r *ranking) admits(before int, first, key []byte) bool {
	return before < r.limit && (!r.ties || bytes.HasPrefix(key, r.order.rankOf(first)))
}

// demote puts the leaders that have no place behind the bar.
func (r *ranking) demote() {
	for last := len(r.leaders) - 1; last > 0 && !r.admits(last, r.leaders[0].key, r.leaders[last].key); last-- {
		if r.others != nil {
			r.bar = r.leaders[last].key
			r.putAside(r.leaders[last])
		}
		r.leaders = r.leaders[:last]
	}
}

func (r *ranking) hasPlaceFor(key []byte) bool {
	return len(r.leaders) == 0 || r.admits(len(r.leaders), r.leaders[0].key, key)
}

// promote fills the places of leaders that have left. It reads only from the bar to the worst key,
// and so does not wade again through the deletions on either side.
func (r *ranking) promote() {
	if len(r.bar) == 0 || !r.hasPlaceFor(r.bar) {
		return
	}
	r.end = append(append(r.end[:0], r.entryOf(r.worst)...), 0)
	before, from := len(r.leaders), r.entryOf(r.bar)
	prefixBytes := len(from) - len(r.bar)
	r.bar = nil
	r.others.Scan(from, r.end, func(entry, value []byte) bool {
		key := r.keep(entry[prefixBytes:])
		if !r.hasPlaceFor(key) {
			r.bar = key
			return false
		}
		r.leaders = append(r.leaders, ranked{key, r.keep(value)})
		return true
	})
	if r.bar == nil {
		r.worst = nil
	}
	for _, promoted := range r.leaders[before:] {
		r.others.Delete(r.entryOf(promoted.key))
	}
}

// barOfRecords returns the first sort key that a stream's next record cannot have and be a leader, if there is one.
func (r *ranking) barOfRecords() []byte {
	last := r.leaders[len(r.leaders)-1].key
	switch {
	case len(r.leaders) == r.limit:
		return last
	case r.ties:
		from := len(r.arena)
		r.arena = layout.AppendInt(append(r.arena, r.order.rankOf(last)...), math.MaxInt64)
		return r.arena[from:]
	}
	return nil
}

func (r *ranking) save(moved bool) saved {
	if !r.parsed && !moved {
		return saved{untouched: true}
	}
	r.parse()
	r.demote()
	if r.others != nil {
		r.promote()
	}
	if len(r.leaders) == 0 {
		return saved{empty: true}
	}
	if r.others == nil {
		r.bar = r.barOfRecords()
	}
	r.encode()
	if size := len(r.newEncoded) + len(r.newSummary); size > state.MaxValueBytes {
		r.s.step.Check(errs.Bare(errs.New(errs.TooLarge,
			"%d values and their ranks take %d bytes, which is over a store's limit of %d; keep fewer, or smaller ones",
			len(r.leaders), size, state.MaxValueBytes)))
	}
	return saved{summary: r.newSummary, row: r.newEncoded}
}

func (r *ranking) encode() {
	row := r.newEncoded[:0]
	if r.s.Ranks > 0 {
		row = msgwire.AppendHeader(row, msgwire.Array, len(r.leaders))
	}
	summary := appendSized(appendSized(r.newSummary[:0], r.bar), r.worst)
	summary = binary.AppendVarint(summary, int64(len(r.settled)))
	for _, key := range r.settled {
		summary = appendSized(summary, key)
	}
	summary = binary.AppendVarint(summary, int64(len(row)))
	for _, leader := range r.leaders {
		summary = binary.AppendVarint(appendSized(summary, leader.key), int64(len(leader.value)))
		row = append(row, leader.value...)
	}
	r.newSummary, r.newEncoded = summary, row
}
