package store

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// busyParts gives each busy part of the keys tables of its own. See [Options.PartOf].
//
// Many parts are written only near their end, as a join's records are if their keys rise. A table with the
// new keys of two such parts would overlap all the old keys of the second, and have them rewritten after each flush.
type busyParts struct {
	partOf func(key []byte) []byte

	// Writes are counted in windows of one memtable's size, under the commit lock.
	written map[string]*partWrites
	latest  *partWrites // most keys are in the part of the one before
	total   int

	mu   sync.Mutex
	busy []string // the prefixes of those that were busy in the present window or the one before, in order
}

type partWrites struct {
	prefix []byte
	bytes  int
}

func newBusyParts(partOf func(key []byte) []byte) *busyParts {
	return &busyParts{partOf: partOf, written: map[string]*partWrites{}}
}

// wrote counts a write to any key.
func (b *busyParts) wrote(key []byte, valueBytes int) {
	size := len(key) + valueBytes
	if part := b.find(key); part != nil {
		part.bytes += size
		if part.bytes >= busyBytes && part.bytes-size < busyBytes {
			b.markBusy(string(part.prefix))
		}
	}
	b.total += size
	if b.total >= memtableBytes {
		b.endWindow()
	}
}

// find returns nil if the key is in no part.
func (b *busyParts) find(key []byte) *partWrites {
	if b.partOf == nil || b.latest != nil && bytes.HasPrefix(key, b.latest.prefix) {
		return b.latest
	}
	prefix := b.partOf(key)
	if prefix == nil {
		return nil
	}
	b.latest = b.written[string(prefix)]
	if b.latest == nil {
		b.latest = &partWrites{prefix: bytes.Clone(prefix)}
		b.written[string(prefix)] = b.latest
	}
	return b.latest
}

func (b *busyParts) markBusy(prefix string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i, found := slices.BinarySearch(b.busy, prefix); !found {
		b.busy = slices.Insert(b.busy, i, prefix)
	}
}

// endWindow forgets the parts that were quiet in the window, and starts the next.
func (b *busyParts) endWindow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy = slices.DeleteFunc(b.busy, func(prefix string) bool {
		part := b.written[prefix]
		return part == nil || part.bytes < busyBytes
	})
	clear(b.written)
	b.latest, b.total = nil, 0
}

// isolate returns a policy that also ends a table at either bound of a busy part.
func (b *busyParts) isolate(policy pebble.SpanPolicyFunc) pebble.SpanPolicyFunc {
	return func(start []byte) (pebble.SpanPolicy, []byte, error) {
		span, end, err := policy(start)
		if bound := b.boundAfter(string(start)); bound != nil && (end == nil || bytes.Compare(bound, end) < 0) {
			end = bound
		}
		return span, end, err
	}
}

func (b *busyParts) boundAfter(key string) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, prefix := range b.busy {
		switch {
		case strings.HasPrefix(key, prefix):
			return After([]byte(prefix))
		case key < prefix:
			return []byte(prefix)
		}
	}
	return nil
}
