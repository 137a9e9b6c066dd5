package store

import (
	"bytes"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// MetaPrefix is the first byte of the keys that are bookkeeping rather than data. The store
// keeps its latest commit's number there, and its users may add keys of their own.
const MetaPrefix = rawfile.MetaPrefix

// BulkKeys describes the keys whose values are most of the data. They form series, each of
// which is written in ascending order and mostly deleted from its old end. The store uses
// that to spare them from being rewritten, and to find space on a full disk. It changes
// nothing that can be read. The zero value says that there are no such keys.
//
// None of their values may begin with 14 bytes of 0xff, which mark a pointer to a Body.
type BulkKeys struct {
	// Prefix begins each of them.
	Prefix []byte
	// SeriesLen is how many bytes the keys of one series share. It is at most MaxSeriesLen.
	SeriesLen int
}

// MaxSeriesLen is the largest BulkKeys.SeriesLen.
const MaxSeriesLen = 16

func (b BulkKeys) has(key []byte) bool { return len(b.Prefix) > 0 && bytes.HasPrefix(key, b.Prefix) }

// After returns the first key past all those that begin with prefix, or nil if
// there is none.
func After(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
