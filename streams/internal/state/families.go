package state

import "github.com/streambed/streambed/internal/engine/apps/layout"

// Families is a sorted part whose keys end in a stamp of fixed length. The entries whose keys differ
// only in that are a family. It remembers the small families that it has read until they change or the
// round ends, since finding one in a map is many times cheaper than a scan, even an empty one.
type Families struct {
	*Sorted
	stampBytes int
	known      map[string][]Entry // by what their keys begin with
	knownBytes int64
}

// Families returns the given part of s as families.
func (s *Store) Families(part byte, stampBytes int) *Families {
	f := &Families{Sorted: s.Sorted(part), stampBytes: stampBytes, known: map[string][]Entry{}}
	f.onChange, f.onUndo = f.forget, f.forget
	s.set.parts = append(s.set.parts, f)
	return f
}

// WalkFamily is Walk for the family whose keys begin with prefix. A visit that changes
// a value must also Put it.
func (f *Families) WalkFamily(prefix []byte, visit func(key, value []byte) bool) {
	entries, known := f.known[string(prefix)]
	more := false
	if !known {
		entries, more, _ = ReadBatch(f.Current(), layout.WithPrefix(prefix), firstBatchRows) // a fault is kept in the Set
	}
	if !known && !more {
		f.known[string(prefix)] = entries
		f.account(sizeOfFamily(prefix, entries))
	}
	for _, entry := range entries {
		if !visit(entry.Key, entry.Value) {
			return
		}
	}
	if more {
		rest := layout.WithPrefix(prefix).After(entries[len(entries)-1].Key)
		f.Walk(rest.Lower, rest.Upper, visit)
	}
}

func sizeOfFamily(prefix []byte, entries []Entry) int64 {
	const familyBytes, entryBytes = 96, 48
	size := familyBytes + len(prefix) + entryBytes*cap(entries)
	for _, entry := range entries {
		size += len(entry.Key) + len(entry.Value)
	}
	return int64(size)
}

func (f *Families) account(bytes int64) {
	f.knownBytes += bytes
	f.set.cachedBytes += bytes
}

// forget drops the family of a key that has changed.
func (f *Families) forget(key []byte) {
	prefix := key[:max(len(key)-f.stampBytes, 0)]
	if entries, known := f.known[string(prefix)]; known {
		delete(f.known, string(prefix))
		f.account(-sizeOfFamily(prefix, entries))
	}
}

func (f *Families) forgetAll() {
	if len(f.known) > 0 {
		f.known = map[string][]Entry{}
		f.account(-f.knownBytes)
	}
}

// flush has nothing to write, since the Sorted is a part of its own.
func (f *Families) flush(*Writes) { f.forgetAll() }

func (f *Families) evict(float64) { f.forgetAll() }
