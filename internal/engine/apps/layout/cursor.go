package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/streambed/streambed/log"
)

// A Cursor is the place that a query or a watcher has reached. Its text is its fields and then a checksum, which
// also covers a scope: all that tells the query from others. So the text fits no other query, and need not hold the scope.
type Cursor struct {
	// Seen is a commit that is at least as late as all that was read. Its Index is not kept.
	Seen log.Seq
	// Epoch and Change are a watcher's place among the table's Changes.
	Epoch, Change int64
	// InRows says that rows are still to come. Key says where they begin.
	InRows bool
	Key    []byte
}

const cursorSumBytes = 8

// The kinds of query that give cursors.
const (
	PageCursor byte = iota
	WatchCursor
	BrowsingCursor // of package admin
)

// Scope returns that of a query: its kind, the table that it reads, and its keys.
func Scope(kind byte, storePrefix []byte, variant uint64, keys KeyRange) []byte {
	scope := AppendKey([]byte{kind, flag(keys.Reverse), flag(keys.Upper != nil)}, storePrefix)
	return AppendKey(AppendKey(binary.AppendUvarint(scope, variant), keys.Lower), keys.Upper)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Text returns the cursor in letters, digits, '-' and '_'.
func (c *Cursor) Text(scope []byte) string {
	const numberBytes = 4 * binary.MaxVarintLen64
	b := append(make([]byte, 0, 1+numberBytes+len(c.Key)+len(scope)+cursorSumBytes), flag(c.InRows))
	for _, number := range [...]uint64{c.Seen.Commit, c.Seen.Timeline, uint64(c.Epoch), uint64(c.Change)} {
		b = binary.AppendUvarint(b, number)
	}
	if c.InRows {
		b = append(b, c.Key...)
	}
	sum := sha256.Sum256(append(b, scope...))
	return base64.RawURLEncoding.EncodeToString(append(b, sum[:cursorSumBytes]...))
}

// ParseCursor undoes Text. It reports false for all that Text does not write, given the same scope.
func ParseCursor(text string, scope []byte) (c Cursor, ok bool) {
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) <= cursorSumBytes {
		return Cursor{}, false
	}
	rest := b[1 : len(b)-cursorSumBytes]
	var numbers [4]uint64
	for i := range numbers {
		var size int
		numbers[i], size = binary.Uvarint(rest)
		if size <= 0 {
			return Cursor{}, false
		}
		rest = rest[size:]
	}
	c = Cursor{Seen: log.Seq{Commit: numbers[0], Timeline: numbers[1]}, Epoch: int64(numbers[2]), Change: int64(numbers[3])}
	if b[0] != 0 {
		c.InRows, c.Key = true, bytes.Clone(rest)
	}
	return c, c.Text(scope) == text
}
