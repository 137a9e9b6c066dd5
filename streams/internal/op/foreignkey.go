package op

import (
	"bytes"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// foreignJoin keeps the join of each left row with the right row that it names.
// An update of either side can touch any key, so it runs on one task.
type foreignJoin[K, L, F, R, V any] struct {
	joined[K, L, R, V]
	site        *Site
	foreignKey  func(K, L) (F, bool)
	foreignKeys state.Keyer[F]
	lefts       Lookup[K, L]
	rights      Lookup[F, R]
	// referrers has an entry, the foreign key and then the key, for each left row
	// that has a foreign key.
	referrers *state.Sorted
}

// JoinForeignKey keeps the join of two tables by a key that left rows hold.
func JoinForeignKey[K, L, F, R, V any](site *Site, left *Table[K, L], right *Table[F, R], codecs Codecs[K, V],
	foreignKey func(K, L) (F, bool), pairing Pairing[K, L, R, V],
) *Table[K, V] {
	site.Tasks = 1
	j := &foreignJoin[K, L, F, R, V]{
		joined: joined[K, L, R, V]{newWriter(site, codecs), pairing}, site: site,
		foreignKey: foreignKey, foreignKeys: right.Keys,
		lefts: left.Watch(false), rights: right.Watch(false), referrers: site.Store.Sorted(layout.PartLeft),
	}
	in := newPair(left.Changes, right.Changes)
	site.Run = func(s *flow.Slice) {
		work := in.read(s)
		if work.N > 0 {
			j.lefts.Begin(s)
			j.rights.Begin(s)
		}
		j.out.stage.Run(s, work, func(t *flow.Task[K, Change[V]], i int) error {
			if at := in.order[i]; at.right {
				return j.updateRight(t, i, &in.right[at.index])
			}
			return j.updateLeft(t, i, &in.left[in.order[i].index])
		})
	}
	return j.out.table()
}

// prefix returns what begins the entries of the rows that name f.
func (j *foreignJoin[K, L, F, R, V]) prefix(f F) (state.Key, error) {
	key, err := j.foreignKeys.Key(nil, f)
	return state.Key{Bytes: layout.AppendKey(nil, key.Bytes), Hash: key.Hash}, err
}

// reference returns a left row's foreign key, and the row's entry in referrers.
func (j *foreignJoin[K, L, F, R, V]) reference(k K, row half[L]) (f F, entry state.Key, ok bool, err error) {
	if !row.exists {
		return f, entry, false, nil
	}
	if f, ok, err = try(j.foreignKey, k, row.Value); !ok {
		return f, entry, false, err
	}
	if entry, err = j.prefix(f); err != nil {
		return f, entry, false, err
	}
	key, err := j.out.keys.Key(nil, k)
	entry.Bytes = append(entry.Bytes, key.Bytes...)
	return f, entry, err == nil, err
}

func (j *foreignJoin[K, L, F, R, V]) updateLeft(t *flow.Task[K, Change[V]], i int, e *flow.Event[K, Change[L]]) error {
	if !updates(e) {
		return nil
	}
	left, right := halfOf(e), half[R]{}
	_, old, had, _ := j.reference(e.Key, half[L]{e.Value.Old, e.Value.HadOld})
	f, entry, has, err := j.reference(e.Key, left)
	if err != nil {
		t.Report(i, e.Meta, err)
		left.exists = false
	}
	if had && (!has || !bytes.Equal(old.Bytes, entry.Bytes)) {
		j.referrers.Delete(old)
	}
	if has {
		j.referrers.Put(entry, nil)
		if right, err = lookUp(j.rights, &t.Scratch, f, &e.Meta); err != nil {
			return err
		}
	}
	return j.set(t, i, e.Meta, e.Key, left, right)
}

func (j *foreignJoin[K, L, F, R, V]) updateRight(t *flow.Task[K, Change[V]], i int, e *flow.Event[F, Change[R]]) error {
	prefix, err := j.prefix(e.Key)
	if err != nil || !updates(e) {
		return err
	}
	var entries [][]byte
	j.referrers.Scan(prefix, store.After(prefix.Bytes), func(entry, _ []byte) bool {
		entries = append(entries, bytes.Clone(entry))
		return true
	})
	for _, entry := range entries {
		k, _, err := j.out.keys.Decode(entry[len(prefix.Bytes):])
		if err != nil {
			j.site.Store.Fail(err)
			return nil
		}
		t.Try(i, e.Meta, func() error {
			left, err := lookUp(j.lefts, &t.Scratch, k, &e.Meta)
			// If both sides come from one record, the left update may be yet to arrive.
			if _, now, _, _ := j.reference(k, left); err != nil || !bytes.Equal(now.Bytes, entry) {
				return err
			}
			return j.set(t, i, e.Meta, k, left, halfOf(e))
		})
	}
	return nil
}
