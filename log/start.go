package log

import "time"

// A Start says where in a partition to read from: [Earliest], [Latest], [AtOffset]
// or [AtTime]. Starts can be compared with ==. The zero Start is none of them, and
// leaves an option at its default.
type Start struct {
	kind  startKind
	value int64 // an offset, or Unix milliseconds
}

type startKind int

const (
	startEarliest startKind = iota + 1
	startLatest
	startAtOffset
	startAtTime
)

// Earliest is the oldest record that a partition still has.
func Earliest() Start { return Start{kind: startEarliest} }

// Latest is a partition's end, so that only new records are read.
func Latest() Start { return Start{kind: startLatest} }

// AtOffset is the first record at or after an offset, which must not lie past the
// partition's end.
func AtOffset(offset int64) Start { return Start{startAtOffset, offset} }

// AtTime is a partition's first record that is stamped t or later, or its end if
// there is none.
func AtTime(t time.Time) Start { return Start{startAtTime, t.UnixMilli()} }

// Offset returns the offset that [AtOffset] was given. For any other Start, ok is false.
func (s Start) Offset() (offset int64, ok bool) {
	if s.kind != startAtOffset {
		return 0, false
	}
	return s.value, true
}

// Time returns the time that [AtTime] was given, to the millisecond. For any other
// Start, ok is false.
func (s Start) Time() (t time.Time, ok bool) {
	if s.kind != startAtTime {
		return time.Time{}, false
	}
	return time.UnixMilli(s.value), true
}
