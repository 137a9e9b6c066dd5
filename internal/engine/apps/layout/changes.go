package layout

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// An entry of PartChanges begins with one of these, and then the variant of its table as a uvarint.
const (
	changesHeader   byte = iota // the numbers of a Changes
	changesByNumber             // a change's number, with the key as its value
	changesByKey                // a key, with the number of its latest change as its value
)

// maxChangedKeyBytes bounds the keys of one Changes together.
const maxChangedKeyBytes = 64 << 20

var errChanges = errs.New(errs.Corrupt, "the changed keys of a watched table are damaged; reset its application")

// Changes are the keys that have lately changed in a watched table. Each change has a number, and only a key's
// latest is kept. So whoever has seen the table as of one number catches up by reading the present rows of the keys after it.
//
// Tables that filter or map another share its store. Each has changes of its own there, and a variant that tells them apart.
type Changes struct {
	// Epoch is random. It tells these numbers from those of an earlier time when the table was watched.
	Epoch int64
	// Last is the number of the latest change, and Trimmed that of the latest which is no longer kept.
	Last, Trimmed int64
	// Watched is what Last was when the table last had a watcher.
	Watched int64
	Variant uint64

	// oldest is at most the number of the oldest entry. keys and keyBytes measure the entries.
	oldest, keys, keyBytes int64
	storePrefix            []byte
}

// NewChanges returns those of a table that nobody has watched so far.
func NewChanges(storePrefix []byte, variant uint64) *Changes {
	return &Changes{Epoch: rand.Int64(), Variant: variant, storePrefix: storePrefix}
}

// LoadChanges returns nil if src keeps none for the table.
func LoadChanges(src store.Source, storePrefix []byte, variant uint64) (*Changes, error) {
	c := &Changes{Variant: variant, storePrefix: storePrefix}
	header, found, err := store.Get(src, c.prefix(changesHeader))
	if !found {
		return nil, err
	}
	return c, c.decode(header)
}

// AllChanges returns those of every watched table that has its rows in one store.
func AllChanges(src store.Source, storePrefix []byte) (all []*Changes, _ error) {
	headers := slices.Concat(storePrefix, []byte{PartChanges, changesHeader})
	err := store.ScanPrefix(src, headers, func(key, header []byte) error {
		variant, _ := binary.Uvarint(key[len(headers):])
		c := &Changes{Variant: variant, storePrefix: storePrefix}
		all = append(all, c)
		return c.decode(header)
	})
	return all, err
}

func (c *Changes) prefix(kind byte) []byte {
	return binary.AppendUvarint(slices.Concat(c.storePrefix, []byte{PartChanges, kind}), c.Variant)
}

func (c *Changes) numbers() []*int64 {
	return []*int64{&c.Epoch, &c.Last, &c.Trimmed, &c.Watched, &c.oldest, &c.keys, &c.keyBytes}
}

func (c *Changes) decode(header []byte) error {
	if _, err := CutInts(header, c.numbers()...); err != nil {
		return errChanges
	}
	return nil
}

// Save writes the numbers. It must follow Add.
func (c *Changes) Save(put Put) {
	var header []byte
	for _, number := range c.numbers() {
		header = AppendInt(header, *number)
	}
	put(c.prefix(changesHeader), nil, header)
}

// Drop returns the op that deletes the changes.
func (c *Changes) Drop() store.Op {
	return store.Funcs{OnApply: func(w *store.Writer) {
		w.Delete(c.prefix(changesHeader))
		w.DeletePrefix(c.prefix(changesByNumber))
		w.DeletePrefix(c.prefix(changesByKey))
	}}
}

// Since visits the changes after a number, oldest first, until visit returns false. The key is valid during the call.
func (c *Changes) Since(src store.Source, after int64, visit func(number int64, key []byte) bool) error {
	var damage error
	later := KeyRange{Lower: AppendInt(nil, after+1)}
	err := later.Scan(src, c.prefix(changesByNumber), func(stored, key []byte) bool {
		var number int64
		if _, err := CutInts(stored, &number); err != nil {
			damage = errChanges
		}
		return damage == nil && visit(number, key)
	})
	return cmp.Or(err, damage)
}

// Add notes a change of each of some distinct keys, and lets go of the oldest keys beyond maxKeys. It keeps
// all those that it was given, so that no commit is too large for a watcher who keeps up.
func (c *Changes) Add(src store.Source, keys [][]byte, maxKeys int64, put Put) error {
	byNumber, byKey := c.prefix(changesByNumber), c.prefix(changesByKey)
	replaced := map[int64]bool{}
	var damage error
	err := store.GetEach(src, byKey, keys, func(i int, stored []byte) bool {
		var number int64
		if _, err := CutInts(stored, &number); err != nil {
			damage = errChanges
		}
		replaced[number] = true
		put(byNumber, stored, nil)
		c.count(keys[i], -1)
		return damage == nil
	})
	if err := cmp.Or(err, damage); err != nil {
		return err
	}
	var number []byte
	for _, key := range keys {
		c.Last++
		c.count(key, 1)
		number = AppendInt(number[:0], c.Last)
		put(byNumber, number, notNil(key))
		put(byKey, key, number)
	}
	// A bound that has been lowered is reached in commits of a moderate size.
	const spareRemovals = 4096
	return c.trim(src, maxKeys, 2*len(keys)+spareRemovals, replaced, put)
}

func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

func (c *Changes) count(key []byte, sign int64) {
	c.keys += sign
	c.keyBytes += sign * int64(len(key))
}

// trim passes over the changes that src still shows although they have been replaced.
func (c *Changes) trim(src store.Source, maxKeys int64, maxRemovals int, replaced map[int64]bool, put Put) error {
	tooMany := func() bool { return c.keys > maxKeys || c.keyBytes > maxChangedKeyBytes }
	if !tooMany() {
		return nil
	}
	byNumber, byKey := c.prefix(changesByNumber), c.prefix(changesByKey)
	return c.Since(src, c.oldest-1, func(number int64, key []byte) bool {
		c.oldest = number + 1
		if !replaced[number] {
			put(byNumber, AppendInt(nil, number), nil)
			put(byKey, key, nil)
			c.count(key, -1)
			c.Trimmed = max(c.Trimmed, number)
			maxRemovals--
		}
		return tooMany() && maxRemovals > 0
	})
}

// EraseChanges returns the op that removes some keys from the changes of all the tables in a store. No watcher can then
// be told of their deletion, so each one that has yet to see it is left behind Trimmed. If the rows are still there,
// the same commit must delete them.
func EraseChanges(s *store.Store, storePrefix []byte, rows KeyRange) store.Op {
	return editing(func(put Put) error {
		all, err := AllChanges(s, storePrefix)
		if err != nil || len(all) == 0 {
			return err
		}
		hasRows := false
		err = rows.Scan(s, partPrefix(storePrefix, PartRows), func(_, _ []byte) bool {
			hasRows = true
			return false
		})
		for _, c := range all {
			err = cmp.Or(err, c.erase(s, rows, put))
			if hasRows {
				c.Last++
				c.Trimmed = c.Last
			}
			c.Save(put)
		}
		return err
	})
}

func (c *Changes) erase(src store.Source, rows KeyRange, put Put) error {
	byNumber, byKey := c.prefix(changesByNumber), c.prefix(changesByKey)
	var damage error
	err := rows.Scan(src, byKey, func(key, stored []byte) bool {
		var number int64
		if _, err := CutInts(stored, &number); err != nil {
			damage = errChanges
		}
		put(byKey, key, nil)
		put(byNumber, stored, nil)
		c.count(key, -1)
		c.Trimmed = max(c.Trimmed, number)
		return damage == nil
	})
	return cmp.Or(err, damage)
}
