// Package layout is the stored format of streams applications: their catalogs, and
// the keys and rows of their stores. Package streams writes it, and package admin reads
// it without the Go types.
package layout

import (
	"encoding/binary"
	"errors"
	"math"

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
	// A join of streams has these for its right side, and PartClosing and PartExpiry for its left.
	PartRightClosing
	PartRightExpiry
	// PartChanges has the keys that have lately changed in a table that is watched.
	PartChanges

	// PartHistory has a versioned table's versions, by key and then newest first: a
	// window that starts at the complement of the version's time.
	PartHistory = PartLeft
)

// A version in a history is one of these bytes and then its value.
const (
	Deleted byte = iota
	Present
)

// An entry of a stream join's schedule is one of these plus the index of a side, and then a key of that side's buffer.
// Format 1 has only the first, and has the entries of both sides in the schedules of the left.
const (
	BareEntry     byte = 0
	NumberedEntry byte = 2 // the record's arrival comes before the key, to order those of one time
)

// marked is added to the first byte of an update that is held back, if its mark follows. Format 1 has none.
const marked = 2

// AppendHeld begins an update that a suppression holds back. Its value follows, if it has one.
func AppendHeld(dst []byte, mark int64, hasValue bool) []byte {
	if hasValue {
		return AppendInt(append(dst, Present|marked), mark)
	}
	return AppendInt(append(dst, Deleted|marked), mark)
}

// CutHeld returns the mark of an update that is held back, or noMark, and its value, or nil.
func CutHeld(held []byte, noMark int64) (mark int64, value []byte, err error) {
	if len(held) == 0 {
		return 0, nil, errors.New("a suppressed update is malformed")
	}
	mark, value = noMark, held[1:]
	if held[0]&marked != 0 {
		value, err = CutInts(value, &mark)
	}
	if held[0]&Present == 0 {
		value = nil
	}
	return mark, value, err
}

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

// The runtime keeps its own state of an application in store 0. Beside these parts, that has the
// offsets of topics that are read both as a stream and as a table, whose keys begin with an integer.
const (
	PartProgress       byte = iota + 1 // the application's uptime, and where its latest round ended
	PartTopicTimes                     // the watermark of each source
	PartPartitionTimes                 // the time of each source's partitions
	PartFilled                         // how far each store that is being filled from a table's rows has come
	PartTarget                         // only in the store of a Replay: where its first pass ends
)

// CopiesPrefix begins the keys that tell which records of one of its input topics an application wrote itself.
// They belong to the topic and go by the application's name, so they outlive a reset as the records do.
func CopiesPrefix(topic uint64, app string) []byte {
	return AppendKey(keyspace.Copies.Topic(topic), []byte(app))
}

// CopiesKey is that of the run of such records which ends before an offset. Its value is the run's first offset.
func CopiesKey(topic uint64, app string, partition int, end int64) []byte {
	return AppendInt(AppendInt(CopiesPrefix(topic, app), int64(partition)), end)
}

// SplitCopiesKey undoes CopiesKey.
func SplitCopiesKey(key []byte) (topic uint64, partition int, end int64, ok bool) {
	topic, rest, _ := keyspace.SplitTopic(key)
	_, rest, err := CutKey(rest)
	var index int64
	if err == nil {
		_, err = CutInts(rest, &index, &end)
	}
	return topic, int(index), end, err == nil && index >= 0 && index <= math.MaxInt32
}
