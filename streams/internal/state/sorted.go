package state

import (
	"bytes"
	"iter"
	"strings"

	"github.com/RaduBerinde/btreemap"
)

// Sorted is a part whose keys are scanned in order. It caches only what is not yet written.
type Sorted struct {
	set          *Set
	prefix       []byte
	changes      changes
	bytes        int64
	scans, finds *iterator
	undoer       UndoerID
	// onChange and onUndo, if set, are told of each key that is changed, and whose change is undone.
	onChange, onUndo func(key []byte)
}

// changes is a *btreemap.BTreeMap, with its type out of sight of the packages that
// declare topologies, which would each compile all of it.
type changes interface {
	Get(key string) (string, change, bool)
	ReplaceOrInsert(key string, c change) (string, change, bool)
	Delete(key string) (string, change, bool)
	Ascend(btreemap.LowerBound[string], btreemap.UpperBound[string]) iter.Seq2[string, change]
	Len() int
	Clear(reuse bool)
}

type change struct {
	value []byte // nil deletes
	fresh bool   // the store has nothing under the key
}

// What a key had in changes, before an entry of the journal.
const (
	hadNothing = iota
	hadDeletion
	hadValue
	hadFreshValue
)

// Sorted returns the given part of s as sorted bytes.
//
//go:noinline
func (s *Store) Sorted(part byte) *Sorted {
	sorted := &Sorted{set: s.set, prefix: s.partPrefix(part), changes: btreemap.New[string, change](16, strings.Compare)}
	sorted.scans = s.set.newIterator(sorted.prefix)
	sorted.finds = s.set.newIterator(sorted.prefix)
	sorted.undoer = s.set.Journal.Register(sorted.undo)
	s.set.parts = append(s.set.parts, sorted)
	return sorted
}

// Get returns key's value, valid until the next call.
func (s *Sorted) Get(key []byte) ([]byte, bool) {
	if _, c, ok := s.changes.Get(string(key)); ok {
		return c.value, c.value != nil
	}
	return s.finds.find(key)
}

// Put sets key's value. It copies both.
func (s *Sorted) Put(key, value []byte) { s.apply(key, change{value: append([]byte{}, value...)}) }

// Insert is Put for a key that is known to be absent. If the key is deleted in
// the same round, the store never hears of it.
func (s *Sorted) Insert(key, value []byte) {
	s.apply(key, change{value: append([]byte{}, value...), fresh: true})
}

// Delete removes key.
func (s *Sorted) Delete(key []byte) { s.apply(key, change{}) }

func (s *Sorted) apply(key []byte, next change) {
	k := string(key)
	_, old, replaced := s.changes.ReplaceOrInsert(k, next)
	s.record(key, old, replaced)
	grown := sizeOfChange(k, next)
	if replaced {
		grown -= sizeOfChange(k, old)
	}
	switch {
	case old.fresh && next.value == nil:
		s.changes.Delete(k)
		grown = -sizeOfChange(k, old)
	case replaced && old.fresh != next.fresh:
		s.changes.ReplaceOrInsert(k, change{next.value, old.fresh})
	}
	s.bytes += grown
	s.set.cachedBytes += grown
	s.set.dirtyBytes += grown
	if s.onChange != nil {
		s.onChange(key)
	}
}

// changeBytes is about what a change takes beside its key and its value.
const changeBytes = 96

func sizeOfChange(key string, c change) int64 { return int64(changeBytes + len(key) + cap(c.value)) }

func (s *Sorted) record(key []byte, old change, replaced bool) {
	var had int64
	switch {
	case !replaced:
		had = hadNothing
	case old.value == nil:
		had = hadDeletion
	case old.fresh:
		had = hadFreshValue
	default:
		had = hadValue
	}
	s.set.Journal.Record(s.undoer, uint32(len(key)), had)
	s.set.Journal.Append(key)
	s.set.Journal.Append(old.value)
}

func (s *Sorted) undo(keyLen uint32, had int64, data []byte) {
	key := data[:keyLen]
	switch had {
	case hadNothing:
		s.changes.Delete(string(key))
	case hadDeletion:
		s.changes.ReplaceOrInsert(string(key), change{})
	default:
		s.changes.ReplaceOrInsert(string(key), change{append([]byte{}, data[keyLen:]...), had == hadFreshValue})
	}
	if s.onUndo != nil {
		s.onUndo(key)
	}
}

// Scan visits the keys from lower up to, but not including, upper, until visit
// returns false; nil means no upper bound. The slices are valid during the call,
// which must not change or scan s.
func (s *Sorted) Scan(lower, upper []byte, visit func(key, value []byte) bool) {
	from, to := bounds(s.prefix, lower, upper)
	if bytes.Compare(from, to) >= 0 || !s.scans.open() {
		return
	}
	it := s.scans.iter
	it.SetBounds(from, to)
	stop := btreemap.Max[string]()
	if upper != nil {
		stop = btreemap.LT(string(upper))
	}
	valid := it.First()
	defer func() { s.set.fail(it.Err()) }()
	for key, c := range s.changes.Ascend(btreemap.GE(string(lower)), stop) {
		for ; valid && string(it.Key()[len(s.prefix):]) <= key; valid = it.Next() {
			if stored := it.Key()[len(s.prefix):]; string(stored) != key && !visit(stored, it.Value()) {
				return
			}
		}
		if c.value != nil && !visit([]byte(key), c.value) {
			return
		}
	}
	for valid && visit(it.Key()[len(s.prefix):], it.Value()) {
		valid = it.Next()
	}
}

// Walk is Scan for a visit that may do anything, and keep the slices.
func (s *Sorted) Walk(lower, upper []byte, visit func(key, value []byte) bool) {
	_ = Walk(s.Current(), lower, upper, visit) // a fault is kept in the Set
}

func (s *Sorted) flush(w *Writes) {
	w.grow(s.changes.Len(), max(0, int(s.bytes)+s.changes.Len()*(len(s.prefix)-changeBytes)))
	for key, c := range s.changes.Ascend(btreemap.Min[string](), btreemap.Max[string]()) {
		w.Put(s.prefix, []byte(key), c.value)
	}
	s.changes.Clear(true)
	s.set.cachedBytes -= s.bytes
	s.bytes = 0
}

func (*Sorted) evict(float64) {}
