package clock

import (
	"slices"
	"sort"
)

// maxAheadRanges bounds aheadRanges. Beyond it, the earliest ranges are merged. That can
// only make Tracker.Reached return an earlier time.
const maxAheadRanges = 1024

// aheadRanges are the ranges of time that the wall clock showed while it was ahead of the
// steady time. They are in order, and do not overlap. A timestamp in one of them does not
// prove that its time has been reached. The slice is replaced, never changed.
type aheadRanges []aheadRange

type aheadRange struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`    // included
	Ahead int64 `json:"ahead"` // how far the wall clock was ahead
	// Through is the newest commit whose own time was ahead too, or zero if the steady time never followed the step.
	Through uint64 `json:"through,omitempty"`
}

// steady returns the steady time at which the wall clock showed t, which is t itself
// unless it is in one of the ranges. Times are in Unix milliseconds.
func (s aheadRanges) steady(t int64) int64 {
	if len(s) == 0 {
		return t
	}
	if i := s.search(t); i < len(s) && s[i].From <= t {
		return t - s[i].Ahead
	}
	return t
}

// search returns the index of the first range that ends at or after t.
func (s aheadRanges) search(t int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To >= t })
}

// with returns the ranges with one more, merged with those that it overlaps.
func (s aheadRanges) with(added aheadRange) aheadRanges {
	first := s.search(added.From)
	end := first
	for ; end < len(s) && s[end].From <= added.To; end++ {
		added = added.union(s[end])
	}
	next := slices.Concat(s[:first], aheadRanges{added}, s[end:])
	if len(next) > maxAheadRanges {
		next[1] = next[1].union(next[0])
		return next[1:]
	}
	return next
}

func (s aheadRange) union(other aheadRange) aheadRange {
	return aheadRange{min(s.From, other.From), max(s.To, other.To), max(s.Ahead, other.Ahead), max(s.Through, other.Through)}
}

func (s aheadRanges) valid() bool {
	for i, r := range s {
		overlaps := i > 0 && r.From <= s[i-1].To
		if overlaps || !cannotOverflow(r.From, r.To, r.Ahead) || r.From > r.To || r.Ahead <= 0 {
			return false
		}
	}
	return true
}
