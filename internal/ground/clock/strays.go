package clock

import (
	"slices"
	"sort"
)

// maxStrays bounds strays. Beyond it the earliest spans are merged, which can only
// make windows close later.
const maxStrays = 1024

// strays are the spans of time that the wall clock showed while it was ahead of the
// steady clock, in order and apart. A timestamp in one of them is no proof that time
// has come so far. They are replaced, never changed.
type strays []stray

type stray struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"` // included
	Ahead int64 `json:"ahead"`
}

// steady returns the steady time at which the wall clock showed t, which is t itself
// unless it is in one of the spans. Times are in Unix milliseconds.
func (s strays) steady(t int64) int64 {
	if len(s) == 0 {
		return t
	}
	if i := s.reaching(t); i < len(s) && s[i].From <= t {
		return t - s[i].Ahead
	}
	return t
}

// reaching returns the index of the first span that ends at or after t.
func (s strays) reaching(t int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To >= t })
}

// with returns the spans with one more, merged with those that it overlaps.
func (s strays) with(added stray) strays {
	first := s.reaching(added.From)
	end := first
	for ; end < len(s) && s[end].From <= added.To; end++ {
		added = added.union(s[end])
	}
	next := slices.Concat(s[:first], strays{added}, s[end:])
	if len(next) > maxStrays {
		next[1] = next[1].union(next[0])
		return next[1:]
	}
	return next
}

func (s stray) union(other stray) stray {
	return stray{min(s.From, other.From), max(s.To, other.To), max(s.Ahead, other.Ahead)}
}

func (s strays) valid() bool {
	for i, span := range s {
		if !inRange(span.From, span.To, span.Ahead) || span.From > span.To || span.Ahead <= 0 || i > 0 && span.From <= s[i-1].To {
			return false
		}
	}
	return true
}
