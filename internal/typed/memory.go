package typed

import (
	"unsafe"

	"github.com/streambed/streambed/log"
)

// Allocating each small key and value is a fifth of the work of a replay, so a few neighbours
// share an allocation. Whoever keeps one keeps it all, which is why it is small, and why keys
// share none with values.
const (
	fieldsPerBlock = 8
	maxBlockBytes  = 1 << 10
	// maxLentBytes keeps the memory of a rare large record from living on.
	maxLentBytes = 16 << 20
)

// Memory is where a reader copies keys and values that are strings or bytes. Its zero value
// gives them to the caller for good. It is not safe for concurrent use.
type Memory struct {
	blocks [2]block

	lends bool
	lent  []byte
}

const keyBlock, valueBlock = 0, 1

// Lend takes back the byte slices that were handed out since the last Lend, and has later
// ones last until the next. Strings are never taken back, since they must not change.
func (m *Memory) Lend() {
	m.lends = true
	m.lent = m.lent[:0]
	if cap(m.lent) > maxLentBytes {
		m.lent = nil
	}
}

// Copy returns a record's key and value, each of which is nil if it was.
func (m *Memory) Copy(r *log.Record) (key, value []byte) {
	if r.Key != nil {
		key = m.blocks[keyBlock].copy(r.Key)
	}
	if r.Value != nil {
		value = m.blocks[valueBlock].copy(r.Value)
	}
	return key, value
}

// copyInto does the work of the codecs for strings and bytes. It reports false if that is left to the codec.
func (m *Memory) copyInto(field unsafe.Pointer, f form, which int, stored []byte) bool {
	switch {
	case f == asString && m == nil:
		*(*string)(field) = string(stored)
	case f == encoded || m == nil:
		return false
	case f == asString:
		own := m.blocks[which].copy(stored)
		*(*string)(field) = unsafe.String(unsafe.SliceData(own), len(own))
	case m.lends && len(stored) > 0:
		start := len(m.lent)
		m.lent = append(m.lent, stored...)
		*(*[]byte)(field) = m.lent[start:len(m.lent):len(m.lent)]
	default:
		*(*[]byte)(field) = m.blocks[which].copy(stored)
	}
	return true
}

// A block is one allocation, whose bytes are handed out once.
type block struct {
	bytes []byte
	used  int
}

// copy returns a slice that is not nil, and has no room to grow into its neighbour.
func (b *block) copy(stored []byte) []byte {
	size := len(stored)
	if size == 0 || size > maxBlockBytes/4 {
		own := make([]byte, len(stored)) // in this form the compiler leaves out the zeroing
		copy(own, stored)
		return own
	}
	if size > len(b.bytes)-b.used {
		*b = block{bytes: make([]byte, min(size*fieldsPerBlock, maxBlockBytes))}
	}
	own := b.bytes[b.used : b.used+size : b.used+size]
	b.used += size
	copy(own, stored)
	return own
}

// DecodeIn is [Topic.Decode] for a reader of many records. With a nil m, it is just that.
func (t *Topic[K, V]) DecodeIn(m *Memory, r *log.Record, key *K, value *V) (err error) {
	if r.Key != nil && !m.copyInto(unsafe.Pointer(key), t.Spec.readsKey, keyBlock, r.Key) {
		if *key, err = t.Key.Decode(r.Key); err != nil {
			return Undecodable(r, "key", err)
		}
	}
	if r.Value != nil && !m.copyInto(unsafe.Pointer(value), t.Spec.valueForm, valueBlock, r.Value) {
		if *value, err = t.Value.Decode(r.Value); err != nil {
			return Undecodable(r, "value", err)
		}
	}
	return nil
}
