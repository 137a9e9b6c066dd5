package op

import (
	"bytes"
	"errors"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/state"
)

// A buffer keeps records by key, then timestamp, then arrival, until they expire.
type buffer struct {
	store   *state.Store
	records *state.Sorted
}

// A buffered is a record of a buffer.
type buffered struct {
	key           state.Key // in the buffer
	time, arrival int64
	value         []byte
}

func bufferKey(key state.Key, time, arrival int64) state.Key {
	var arena []byte
	return windowKey(&arena, key, time, arrival)
}

// between appends copies of a key's records that are stamped from first to last.
func (b buffer) between(found []buffered, key state.Key, first, last int64) []buffered {
	b.records.Scan(bufferKey(key, first, 0), bufferKey(key, last+1, 0).Bytes, func(stored, value []byte) bool {
		r := buffered{key: state.Key{Bytes: bytes.Clone(stored), Hash: key.Hash}, value: bytes.Clone(value)}
		var ok bool
		if r.time, r.arrival, ok = stamps(b.store, stored, value); ok {
			found = append(found, r)
		}
		return ok
	})
	return found
}

var errRecord = errors.New("a stored record is malformed")

// stamps returns the two numbers that end a stored record's key, and whether the
// record has them and the byte that begins its value. If not, the store has failed.
func stamps(store *state.Store, key, value []byte) (time, arrival int64, ok bool) {
	if _, err := layout.CutInts(key[max(len(key)-16, 0):], &time, &arrival); err != nil || len(value) == 0 {
		store.Fail(errRecord)
		return 0, 0, false
	}
	return time, arrival, true
}

// parseBuffered takes a record's key in a buffer apart. The value is left out.
func parseBuffered[K any](store *state.Store, keys state.Keyer[K], stored []byte) (r buffered, k K) {
	inner, rest, err := layout.CutKey(stored)
	if err == nil {
		_, err = layout.CutInts(rest, &r.time, &r.arrival)
	}
	if err == nil {
		k, r.key, err = keys.Decode(inner)
	}
	if err != nil {
		store.Fail(err)
	}
	r.key.Bytes = stored
	return r, k
}

// decode returns a stored value. A failure is the store's, and ends the round.
func decode[V any](store *state.Store, c codec.Codec[V], stored []byte) V {
	v, err := c.Decode(stored)
	if err != nil {
		store.Fail(err)
	}
	return v
}
