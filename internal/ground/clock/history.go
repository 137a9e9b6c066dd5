package clock

import (
	"encoding/json"
	"slices"
	"sort"
)

const (
	yearMillis = 365 * 24 * 60 * 60 * 1000
	// A system clock that jumps further ahead than longestSleepMillis was wrong before. No
	// machine sleeps so long, but many begin in 1970, 1980 or 2000 until they are set.
	longestSleepMillis = 10 * yearMillis
	// earliestMillis is about 1990. A system clock that shows an earlier time is wrong.
	earliestMillis = 20 * yearMillis
	// Beyond maxCorrections, the earliest ones are merged. That can only make records seem younger.
	maxCorrections = 1024
)

// A history is what a database knows of its clock. It is stored as JSON. Times are in
// Unix milliseconds.
type history struct {
	// System says that the clock was a System.
	System bool `json:"system"`
	// Seen is the latest time that the clock has shown since it last went back.
	Seen int64 `json:"seen"`
	// The commits up to number Setback had arrived by the time SetbackAt, whatever times they
	// have. These are set when the clock goes back, and when the history begins.
	Setback   uint64 `json:"setback"`
	SetbackAt int64  `json:"setbackAt"`
	// Behind says that the clock went back from the time Peak, and has not reached it again.
	Behind bool  `json:"behind,omitempty"`
	Peak   int64 `json:"peak,omitempty"`
	// If the clock turns out to be behind, the commits after number Since are corrected.
	Since uint64 `json:"since"`
	// The commits after StepAfter were made while the wall clock was up to StepAhead ahead
	// of the steady one. StepAhead is zero if there is no such step.
	StepAfter uint64 `json:"stepAfter,omitempty"`
	StepAhead int64  `json:"stepAhead,omitempty"`

	Corrections []correction `json:"corrections,omitempty"` // in order, and no two share a commit
	AheadRanges aheadRanges  `json:"aheadRanges,omitempty"`
}

// A correction says that the clock was set forward From one time To another, and that
// the commits After one number and Through another were made while it was wrong.
type correction struct {
	After   uint64 `json:"after"`
	Through uint64 `json:"through"`
	From    int64  `json:"from"`
	To      int64  `json:"to"`
}

// apply moves a time from the wrong clock to the right one.
func (c correction) apply(t int64) int64 {
	if t >= c.To {
		return t
	}
	// A machine that began in 1970 several times may have come further on an earlier run.
	return min(t+c.To-c.From, c.To)
}

// merge returns one correction for the commits of two. It makes none of them seem older than they are.
func (c correction) merge(next correction) correction {
	to := max(c.To, next.To)
	by := min(c.To-c.From+next.To-next.From, 10_000*yearMillis)
	return correction{After: min(c.After, next.After), Through: max(c.Through, next.Through), From: to - by, To: to}
}

// begin starts the history anew, for a clock that cannot be compared with the times of the commits so far.
func (h *history) begin(system bool, now int64, commit uint64) {
	*h = history{
		System:      system,
		Seen:        now,
		Setback:     commit,
		SetbackAt:   now,
		Since:       commit,
		Corrections: h.Corrections,
		AheadRanges: h.AheadRanges,
	}
}

// advance records that the clock has reached now.
func (h *history) advance(now int64) {
	h.Seen = max(h.Seen, now)
	if h.Behind && now >= h.Peak {
		h.Behind = false
		h.Peak = 0
	}
}

// stepBack records that the clock went back after a commit.
func (h *history) stepBack(from, to int64, commit uint64) {
	if !h.Behind {
		h.Behind = true
		h.Peak = from
		h.Since = commit
	}
	h.Seen = to
	h.Setback = commit
	h.SetbackAt = to
}

// undoesSetback reports whether a step forward takes a clock that is Behind at least nine tenths of the way to its Peak.
func (h *history) undoesSetback(from, to int64) bool {
	return h.Behind && to > from && h.Peak-to < (h.Peak-from)/10
}

// stepCloser records a step forward that takes a clock that is Behind only a part of the way to
// its Peak, and reports whether the step was of that kind. The time that it skips has not passed.
func (h *history) stepCloser(from, to int64, commit uint64) bool {
	if !h.Behind || h.undoesSetback(from, to) {
		return false
	}
	c := correction{After: h.Since, Through: commit, From: from, To: to}
	h.addCorrection(c)
	h.SetbackAt = c.apply(h.SetbackAt)
	return true
}

// stepForward records that the system clock went forward after a commit, and reports
// whether any commit's age depends on knowing that.
func (h *history) stepForward(from, to int64, commit uint64) (corrected bool) {
	if h.undoesSetback(from, to) || to-from > longestSleepMillis {
		c := correction{After: h.Since, Through: commit, From: from, To: to}
		h.addCorrection(c)
		h.SetbackAt = c.apply(h.SetbackAt)
		h.Behind = false
		h.Peak = 0
		h.Since = commit
		return true
	}
	// The time has really passed, as in a machine that slept or a database that was closed.
	// But it had already passed for the commits that were made before the steady time followed the step.
	if h.StepAhead > 0 {
		h.addCorrection(correction{After: h.StepAfter, Through: commit, From: max(from, to-h.StepAhead), To: to})
	}
	return h.StepAhead > 0
}

// addCorrection adds a correction, merged with those that share commits with it.
func (h *history) addCorrection(c correction) {
	if c.After >= c.Through {
		return
	}
	kept := h.Corrections
	for len(kept) > 0 && kept[len(kept)-1].Through > c.After {
		c = kept[len(kept)-1].merge(c)
		kept = kept[:len(kept)-1]
	}
	h.Corrections = append(kept, c)
	if len(h.Corrections) > maxCorrections {
		h.Corrections = slices.Replace(h.Corrections, 0, 2, h.Corrections[0].merge(h.Corrections[1]))
	}
}

// arrival is Tracker.Arrival at a given time.
func (h *history) arrival(commit uint64, stored, now int64) (at int64, exact bool) {
	i := sort.Search(len(h.Corrections), func(i int) bool { return h.Corrections[i].Through >= commit })
	if i < len(h.Corrections) && h.Corrections[i].After < commit {
		stored = h.Corrections[i].apply(stored)
	}
	tooLate := stored > now+tolerance.Milliseconds()
	tooEarly := h.System && stored < earliestMillis && now >= earliestMillis
	if commit <= h.Setback && (tooLate || tooEarly) {
		return h.SetbackAt, false
	}
	return stored, true
}

func (h *history) encode() []byte {
	encoded, _ := json.Marshal(h) // numbers cannot fail
	return encoded
}

func decodeHistory(stored []byte) (h history, ok bool) {
	if json.Unmarshal(stored, &h) != nil || !cannotOverflow(h.Seen, h.SetbackAt, h.Peak, h.StepAhead) || !h.AheadRanges.valid() {
		return history{}, false
	}
	through := uint64(0)
	for _, c := range h.Corrections {
		if c.After < through || c.After >= c.Through || c.From >= c.To || !cannotOverflow(c.From, c.To) {
			return history{}, false
		}
		through = c.Through
	}
	return h, true
}

// cannotOverflow reports whether times are small enough to be added and subtracted.
func cannotOverflow(times ...int64) bool {
	const limit = 1 << 56
	return !slices.ContainsFunc(times, func(t int64) bool { return t < -limit || t > limit })
}
