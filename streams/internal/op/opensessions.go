package op

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/state"
)

type bounds struct{ start, end int64 }

// latestSessions is how many of a key's open sessions its row has.
const latestSessions = 8

// openSessions finds the sessions that have not closed. A key's latest few are in one cached row, which is
// all that a record in order needs. Any others are sorted, so that a key with thousands costs no more.
type openSessions struct {
	store *state.Store
	// A row of latest has the start and end of each session. If some have been moved to earlier, the length
	// of the longest of those follows, and the row's time is the last of their ends.
	latest *state.Rows
	// earlier has an empty value for a key, an end and a start.
	earlier *state.Sorted

	// These are of the key that is loaded.
	key              []byte
	row              state.RowID
	list             []bounds
	hasEarlier       bool
	lastEnd, longest int64

	encoded []byte
}

func (o *openSessions) load(key []byte) {
	const boundsBytes = 16
	o.key, o.row, o.list = key, o.latest.Open(key), o.list[:0]
	rest, lastEnd, _ := o.latest.Get(o.row)
	for len(rest) >= boundsBytes {
		var b bounds
		rest, _ = layout.CutInts(rest, &b.start, &b.end)
		o.list = append(o.list, b)
	}
	o.hasEarlier, o.lastEnd, o.longest = len(rest) > 0, lastEnd, 0
	if o.hasEarlier {
		_, err := layout.CutInts(rest, &o.longest)
		o.store.Check(err)
	}
}

// touching appends the sessions that reach into the time from first to last.
func (o *openSessions) touching(found []bounds, first, last int64) []bounds {
	for _, b := range o.list {
		if b.start <= last && first <= b.end {
			found = append(found, b)
		}
	}
	if !o.hasEarlier || o.lastEnd < first {
		return found
	}
	prefix := slices.Clip(layout.AppendKey(nil, o.key))
	o.earlier.Scan(layout.AppendInt(prefix, first), layout.AppendInt(prefix, last+o.longest+1), func(entry, _ []byte) bool {
		var b bounds
		_, err := layout.CutInts(entry[len(prefix):], &b.end, &b.start)
		if b.start <= last {
			found = append(found, b)
		}
		return o.store.Check(err)
	})
	return found
}

func (o *openSessions) entry(b bounds) []byte { return layout.AppendWindow(nil, o.key, b.end, b.start) }

func (o *openSessions) add(b bounds) { o.list = append(o.list, b) }

func (o *openSessions) remove(b bounds) {
	if i := slices.Index(o.list, b); i >= 0 {
		o.list = slices.Delete(o.list, i, i+1)
	} else {
		o.earlier.Delete(o.entry(b))
	}
}

// save keeps the session that ends last in the row, so the row lasts for as long as any is open.
func (o *openSessions) save() {
	if len(o.list) == 0 {
		o.latest.Delete(o.row)
		return
	}
	slices.SortFunc(o.list, func(a, b bounds) int { return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.start, b.start)) })
	moved := max(len(o.list)-latestSessions, 0)
	for _, b := range o.list[:moved] {
		o.earlier.Insert(o.entry(b), nil)
		if !o.hasEarlier || b.end > o.lastEnd {
			o.lastEnd = b.end
		}
		o.hasEarlier, o.longest = true, max(o.longest, b.end-b.start)
	}
	o.encoded = o.encoded[:0]
	for _, b := range o.list[moved:] {
		o.encoded = layout.AppendInt(layout.AppendInt(o.encoded, b.start), b.end)
	}
	if o.hasEarlier {
		o.encoded = layout.AppendInt(o.encoded, o.longest)
	}
	o.latest.Set(o.row, o.lastEnd, o.encoded)
}
