package producer

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
)

// maxRanges bounds how many ranges of consecutive numbers a producer remembers.
const maxRanges = 1 << 16

// A numberRange is the numbers from first to last. The zero one has none, since
// numbers begin at 1.
type numberRange struct{ first, last int64 }

// compare returns zero if number is in r, and otherwise orders r against it.
func (r numberRange) compare(number int64) int {
	return cmp.Compare(min(max(number, r.first), r.last), number)
}

// numbers is what is stored for a producer's name.
type numbers struct {
	latest int64
	// counted covers all the numbers that were given out by counting, and not chosen by a caller.
	counted numberRange
}

// A numbering decides the number of each send of one named producer. It drops a send
// only where that is known to be a repeat.
type numbering struct {
	topic, name string
	numbers
	inherited int64 // the latest number of earlier producers with this name
	counts    bool  // a send has taken the next number
	chooses   bool  // a caller has chosen a number
	// taken has the latest of the numbers that its caller chose, in order.
	taken []numberRange
}

// count gives a send the next number.
func (n *numbering) count() error {
	if n.chooses {
		return n.errMixed()
	}
	n.counts = true
	n.latest++
	n.counted = numberRange{cmp.Or(n.counted.first, n.latest), n.latest}
	return nil
}

// choose gives a send its caller's number. It returns ErrDuplicate for a repeat.
func (n *numbering) choose(number int64) error {
	if n.counts || n.counted.compare(number) == 0 {
		return n.errMixed()
	}
	n.chooses = true
	if number > n.latest {
		n.take(number)
		return nil
	}
	_, taken := slices.BinarySearchFunc(n.taken, number, numberRange.compare)
	if taken || number <= n.inherited {
		return ErrDuplicate
	}
	return errs.New(errs.Invalid, "topic %s: producer %s got number %d after %d, and knows of no send that it repeats, "+
		"so it was not written; give numbers in rising order, from one goroutine at a time", n.topic, n.name, number, n.latest)
}

func (n *numbering) take(number int64) {
	n.latest = number
	if last := len(n.taken) - 1; last >= 0 && n.taken[last].last == number-1 {
		n.taken[last].last = number
		return
	}
	if len(n.taken) == maxRanges {
		n.taken = n.taken[1:]
	}
	n.taken = append(n.taken, numberRange{number, number})
}

func (n *numbering) errMixed() error {
	return errs.New(errs.Invalid, "topic %s: producer %s mixes EnqueueNumbered with calls that take the next number, "+
		"so a new record could pass for a repeat; give every send a number (a tombstone too), or use another name for the rest",
		n.topic, n.name)
}
