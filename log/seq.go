package log

import (
	"cmp"
	"fmt"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A Seq is a record's place in the one order of a database: by commit, and within a
// commit as the records were handed in. A record keeps its Seq for life, through restarts,
// compaction and backups. The zero Seq is the beginning, before every record.
//
// To go on reading later, save a Seq whole or as its text.
type Seq struct {
	// Commit numbers the commit that wrote the record. Records that share it were written
	// together.
	Commit uint64
	// Timeline tells that commit from another of the same number. A database that is restored
	// from a backup gives out the numbers after the backup again, on a new timeline.
	Timeline uint64
	// Index grows from each record of the commit to the next.
	Index uint64
}

// Compare returns -1 if s comes before other, +1 if it comes after, and 0 if they are equal.
func (s Seq) Compare(other Seq) int {
	switch {
	case s.Commit != other.Commit:
		return cmp.Compare(s.Commit, other.Commit)
	case s.Timeline != other.Timeline:
		return cmp.Compare(s.Timeline, other.Timeline)
	}
	return cmp.Compare(s.Index, other.Index)
}

// IsZero reports whether s is the beginning.
func (s Seq) IsZero() bool { return s == Seq{} }

const seqFormat = "%d-%d-%x"

// String returns the text of s, which needs no escaping in a URL or a file's name.
func (s Seq) String() string { return fmt.Sprintf(seqFormat, s.Commit, s.Index, s.Timeline) }

// MarshalText returns what String does.
func (s Seq) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what MarshalText wrote. Empty text is the beginning.
func (s *Seq) UnmarshalText(text []byte) error {
	var read Seq
	if len(text) > 0 {
		_, err := fmt.Sscanf(string(text), seqFormat, &read.Commit, &read.Index, &read.Timeline)
		if err != nil || read.String() != string(text) {
			return errs.New(errs.Invalid, "%.80q is not a Seq; use the text of a record's Seq, or none for the beginning", text)
		}
	}
	*s = read
	return nil
}
