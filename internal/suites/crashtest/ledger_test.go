package crashtest

import (
	"fmt"
	"maps"
	"slices"
)

// A ledger is what a database owes, over a chain of lives.
type ledger struct {
	owed   map[fact]bool
	limits map[string]int64
	// seenEvents has every event that a reader saw, even if a crash was free to lose it.
	seenEvents []fact
	deliveries []fact // that are owed
}

func newLedger() *ledger {
	return &ledger{owed: map[fact]bool{}, limits: map[string]int64{clockLevel: epoch.Unix()}}
}

func (l *ledger) clone() *ledger {
	return &ledger{maps.Clone(l.owed), maps.Clone(l.limits), slices.Clone(l.seenEvents), slices.Clone(l.deliveries)}
}

// enter takes in a life's facts, of which the first n are promises.
func (l *ledger) enter(facts []fact, n int) {
	for i, f := range facts {
		f.Follows = 0
		if isSeenEvent(f) {
			l.seenEvents = append(l.seenEvents, f)
		}
		switch {
		case f.Kind == allowed:
			l.limits[f.Name] = max(l.limits[f.Name], f.Level)
		case f.Kind == reached && i < n:
			l.owed[f] = true
		case f.Kind == delivered && i < n:
			l.deliveries = append(l.deliveries, f)
		}
	}
}

// promised returns how many of a life's facts must outlast it.
func promised(p plan, facts []fact) (n int) {
	if !p.Buffered {
		return len(facts)
	}
	for _, f := range facts {
		if f.Kind == synced {
			n = max(n, f.Follows)
		}
	}
	return n
}

// implied returns how many facts must hold because a later commit survived.
func implied(facts []fact, s *survey) (n int) {
	for _, f := range facts {
		if f.Kind == reached && s.levels[f.Name] >= f.Level {
			n = max(n, f.Follows)
		}
	}
	return n
}

// audit checks that nothing owed is missing, and that nothing went too far.
func (l *ledger) audit(s *survey) error {
	for f := range l.owed {
		if got := s.levels[f.Name]; got < f.Level {
			return fmt.Errorf("%s is %d, but %d was acknowledged or seen", f.Name, got, f.Level)
		}
		// What else may remove a record is for the survey and the limits to judge.
		at := place{f.Name, f.Level}
		got, ok := s.digests[at]
		switch {
		case ok && got != f.Digest:
			return fmt.Errorf("%s was brought to %d by %s, but now by %s", f.Name, f.Level, f.Digest, got)
		case ok && !f.Seq.IsZero() && s.seqs[at] != f.Seq:
			return fmt.Errorf("%s had the Seq %v, but now has %v", f.Digest, f.Seq, s.seqs[at])
		case !ok && f.Expires > l.limits[clockLevel]:
			return fmt.Errorf("%s was removed %d s before it expired", f.Digest, f.Expires-l.limits[clockLevel])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.limited)) {
		if got := s.levels[name]; got > l.limits[name] {
			return fmt.Errorf("%s is %d, but only %d was allowed", name, got, l.limits[name])
		}
	}
	return nil
}
