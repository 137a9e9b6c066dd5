package state

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/flow"
)

// A Row is a value with its timestamp. It is stored as a varint and the value.
type Row[V any] struct {
	_     [0]func() // spares the compiler an equality for each type that holds one
	Value V
	Time  int64
}

// Rows is a part that is read and written by exact key.
type Rows[V any] struct {
	store  *Store
	prefix []byte
	codec  codec.Codec[V]
	// shared says that a V can be copied, so one decoding serves every read.
	// Otherwise each read decodes, and may change what it gets.
	shared bool
	// exact says that encoding a V cannot fail or change it, so it can wait for
	// the flush.
	exact bool
	// texts are the offsets of the strings in an exact V, by which it is weighed
	// until it is encoded.
	texts  []uintptr
	shards []*rowShard[V]
}

type rowShard[V any] struct {
	sync.Mutex // for other steps' look-ups, whose tasks are not this store's
	cells      Index[*Cell[V]]
	dirty      []*Cell[V]
	cursor     *cursor
	// whole says that every row is cached, so a key that is not has none.
	whole bool

	cachedBytes, dirtyBytes int64
}

// A Cell is one key's place in the cache. It is valid for one slice.
type Cell[V any] struct {
	key     string
	row     Row[V] // the Value only if decoded
	encoded []byte // the stored form, if it is known
	size    int32
	serial  Serial // zero unless it is dirty
	shard   uint16

	live    bool // the row exists
	stored  bool // the store has some row under the key
	decoded bool
	hot     bool // used since the last eviction passed it
}

// NewRows returns the given part of s as rows.
func NewRows[V any](s *Store, part byte, c codec.Codec[V]) *Rows[V] {
	r := &Rows[V]{store: s, prefix: s.partPrefix(part), codec: c}
	r.shared, r.exact = traits(c)
	if r.exact {
		r.texts = stringOffsets(nil, reflect.TypeFor[V](), 0)
	}
	for range s.set.shards {
		r.shards = append(r.shards, &rowShard[V]{cursor: s.set.newCursor(r.prefix)})
	}
	empty := r.shards[0].cursor.empty()
	for _, shard := range r.shards {
		shard.whole = empty
	}
	s.set.parts = append(s.set.parts, r)
	return r
}

// Open returns key's cell, for the task that owns the key.
func (r *Rows[V]) Open(key Key) *Cell[V] {
	number, digest := flow.Shard(key.Hash, len(r.shards)), DigestOf(key.Bytes)
	shard := r.shards[number]
	if c, ok := shard.cells.Find(digest, func(c *Cell[V]) bool { return c.key == string(key.Bytes) }); ok {
		c.hot = true
		return c
	}
	c := newCell[V](key.Bytes)
	if c.shard = uint16(number); !shard.whole {
		if stored, ok := shard.cursor.find(key.Bytes); ok {
			c.encoded, c.live, c.stored = slices.Clone(stored), true, true
		}
	}
	shard.cells.Add(digest, c)
	r.resize(c, len(c.encoded))
	return c
}

// The sizes of key that a cell has room for in its own memory.
const shortKeyBytes, mediumKeyBytes = 24, 56

// newCell keeps a small key right behind the cell, which saves an allocation and a wait
// for memory at each look-up.
func newCell[V any](key []byte) *Cell[V] {
	var c *Cell[V]
	var room []byte
	switch {
	case len(key) <= shortKeyBytes:
		both := new(struct {
			cell Cell[V]
			key  [shortKeyBytes]byte
		})
		c, room = &both.cell, both.key[:]
	case len(key) <= mediumKeyBytes:
		both := new(struct {
			cell Cell[V]
			key  [mediumKeyBytes]byte
		})
		c, room = &both.cell, both.key[:]
	default:
		return &Cell[V]{key: string(key)}
	}
	c.key = unsafe.String(&room[0], copy(room, key))
	return c
}

func (r *Rows[V]) resize(c *Cell[V], encodedBytes int) {
	const slotBytes = 32 // an index is half full on average
	keyBytes := max(len(c.key), shortKeyBytes)
	if keyBytes > shortKeyBytes {
		keyBytes = max(keyBytes, mediumKeyBytes)
	}
	if r.shared && !r.exact {
		encodedBytes *= 2 // both forms are kept
	}
	shard, size := r.shards[c.shard], int32(slotBytes+int(unsafe.Sizeof(*c))+keyBytes+encodedBytes)
	shard.cachedBytes += int64(size - c.size)
	if c.dirty() {
		shard.dirtyBytes += int64(size - c.size)
	}
	c.size = size
}

// Lookup returns key's row to any task of a later step.
func (r *Rows[V]) Lookup(key Key) (Row[V], bool) {
	shard := r.shards[flow.Shard(key.Hash, len(r.shards))]
	shard.Lock()
	defer shard.Unlock()
	return r.Read(r.Open(key))
}

// Live reports whether the cell has a row.
func (c *Cell[V]) Live() bool { return c.live }

// Read returns the cell's row, which belongs to the caller.
func (r *Rows[V]) Read(c *Cell[V]) (Row[V], bool) {
	if c.decoded || !c.live {
		return c.row, c.live
	}
	row, err := decodeRow(r.codec, c.encoded)
	if err != nil {
		r.store.Fail(err)
		return Row[V]{}, false
	}
	if r.shared {
		if c.row, c.decoded = row, true; r.exact {
			c.encoded = nil
		}
	}
	return row, true
}

func decodeRow[V any](c codec.Codec[V], stored []byte) (row Row[V], err error) {
	if row.Time, stored, err = layout.SplitRow(stored); err == nil {
		row.Value, err = c.Decode(stored)
	}
	return row, err
}

// An Edit is a write to a cell that can no longer fail.
type Edit[V any] struct {
	cell    *Cell[V]
	row     Row[V]
	encoded []byte
	live    bool
}

// MaxRowBytes bounds a key and its value, as a changelog takes them.
const MaxRowBytes = 60 << 20

// maxValueBytes leaves room for a key with every byte escaped.
const maxValueBytes = MaxRowBytes - 4*maxKeyBytes

// Prepare returns the edit that puts row in c. Later changes to row's value do
// not reach the store.
func (r *Rows[V]) Prepare(c *Cell[V], row Row[V]) (Edit[V], error) {
	// A value that may be over the limit is encoded now, to fail with its record.
	if r.exact && r.textBytes(&row.Value) <= maxValueBytes/2 {
		return Edit[V]{cell: c, row: row, live: true}, nil
	}
	encoded, err := r.encode(make([]byte, 0, max(len(c.encoded)+16, 32)), row)
	return Edit[V]{cell: c, encoded: encoded, live: true}, err
}

// textBytes returns the length of the strings in an exact value. Reflection would
// move every value to the heap.
func (r *Rows[V]) textBytes(v *V) (n int) {
	for _, offset := range r.texts {
		n += len(*(*string)(unsafe.Add(unsafe.Pointer(v), offset)))
	}
	return n
}

func (r *Rows[V]) encode(dst []byte, row Row[V]) ([]byte, error) {
	return AppendValue(layout.AppendRowTime(dst, row.Time), r.codec, row.Value)
}

// AppendValue appends an encoded value, even if the codec ignores its dst.
func AppendValue[V any](dst []byte, c codec.Codec[V], v V) ([]byte, error) {
	encoded, err := c.Append(dst[len(dst):], v)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the value: %w", err)
	}
	if len(encoded) > maxValueBytes {
		return nil, errs.Bare(errs.New(errs.TooLarge, "a value of %d bytes is over a store's limit of %d", len(encoded), maxValueBytes))
	}
	return append(dst, encoded...), nil
}

// Stored returns the value that Read will give once an edit that writes is applied.
func (r *Rows[V]) Stored(e Edit[V]) (V, error) {
	if e.encoded == nil {
		return e.row.Value, nil
	}
	row, err := decodeRow(r.codec, e.encoded)
	return row.Value, err
}

// Removal returns the edit that deletes the cell's row.
func (c *Cell[V]) Removal() Edit[V] { return Edit[V]{cell: c} }

// Apply makes an edit.
func (r *Rows[V]) Apply(e Edit[V]) {
	c := e.cell
	c.row, c.encoded, c.live, c.decoded = e.row, e.encoded, e.live, e.encoded == nil
	if !c.dirty() {
		shard := r.shards[c.shard]
		c.serial = serialOf(len(shard.dirty), int(c.shard), len(r.shards))
		shard.dirty, shard.dirtyBytes = append(shard.dirty, c), shard.dirtyBytes+int64(c.size)
	}
	if e.encoded != nil {
		r.resize(c, cap(e.encoded))
	} else if len(r.texts) > 0 {
		r.resize(c, r.textBytes(&c.row.Value))
	}
}

// Write prepares and applies one edit.
func (r *Rows[V]) Write(c *Cell[V], row Row[V]) error {
	edit, err := r.Prepare(c, row)
	if err == nil {
		r.Apply(edit)
	}
	return err
}
