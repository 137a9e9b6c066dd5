// Package layout is the stored format of streams applications: their catalogs, and
// the keys and rows of their stores. Package streams writes it, and package admin reads
// it without the Go types.
package layout

import (
	"encoding/binary"
	"errors"

	"github.com/streambed/streambed/internal/engine/keyspace"
)

// AppPrefix begins every key of an application's state.
func AppPrefix(app uint64) []byte { return binary.AppendUvarint(keyspace.State.Key(), app) }

// StorePrefix begins every key of a store. One byte for the part follows it.
func StorePrefix(app, id uint64) []byte { return binary.AppendUvarint(AppPrefix(app), id) }

// The parts of a store.
const (
	PartRows    byte = iota // the table that the operator yields
	PartClock               // its stream time
	PartClosing             // windows, or records, by when they close
	PartExpiry              // what is removed, by when
	PartLeft                // the operator's own
	PartRight
	PartArrivals // how many records it has taken in

	// PartHistory has a versioned table's versions, by key and then newest first: a
	// window that starts at the complement of the version's time.
	PartHistory = PartLeft
)

// A version in a history, or an update that is held back, is one of these bytes and then its value.
const (
	Deleted byte = iota
	Present
)

// SplitRow returns the time and the encoded value of a stored row.
func SplitRow(stored []byte) (time int64, value []byte, err error) {
	time, n := binary.Varint(stored)
	if n <= 0 {
		return 0, nil, errors.New("a stored row has no timestamp")
	}
	return time, stored[n:], nil
}

// AppendRowTime begins a stored row.
func AppendRowTime(dst []byte, time int64) []byte { return binary.AppendVarint(dst, time) }
