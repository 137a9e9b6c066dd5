package layout

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// This file says where each entry of each kind of store has its row's key, so that erasure can
// find it without the program's types. A new kind or part must be added here. TestEveryKindCanBeErased
// fails for a kind that is not, and erasure fails when it meets such an entry.

// A Side is the input of a join that an entry or a trail belongs to.
type Side string

// The sides.
const (
	BothSides Side = ""
	LeftSide  Side = "left"
	RightSide Side = "right"
	// ForeignSide is the right side of a join by foreign key, whose keys are not those of the rows.
	ForeignSide Side = "foreign"
)

// ErrUnknownEntry is for an entry whose kind of store or part is not described.
var ErrUnknownEntry = errors.New("it has entries whose keys this version cannot find")

// An entryForm is where the entries of one part have their keys.
type entryForm struct {
	at keyPosition
	// windows is how many more times the key is wrapped than that of a row. It may be -1.
	windows int
	side    Side
}

type keyPosition int

const (
	nowhere keyPosition = iota
	atStart
	afterTime
	afterOtherKey // which AppendKey has written
	inJoinSchedule
	inQueuedRecord
)

// entryForms returns the forms of the parts that the store's operator adds to its rows and its windows.
func (s Schema) entryForms() (_ map[byte]entryForm, known bool) {
	switch Kind(strings.TrimPrefix(string(s.Kind), string(Kind("").OverTable()))) {
	case KindSum, KindMean, KindDistinct, KindMin, KindMax, KindMinBy, KindMaxBy, KindMinWithTies, KindMaxWithTies, KindBottom, KindTop:
		wrapped := 1 - min(s.KeyWindows, 1) // a member's key wraps the group's, unless a window has
		return map[byte]entryForm{
			PartSummaries: {at: atStart}, PartMembers: {at: atStart, windows: wrapped}, PartSweep: {at: afterTime, windows: wrapped},
			PartSetNumber: {at: nowhere},
		}, true
	case KindTable, KindCount, KindReduce, KindAggregate, KindTableJoin, KindProcessor:
		return nil, true
	case KindKeyValueStore, KindWindowStore, KindSessionStore:
		return map[byte]entryForm{PartExpiry: {at: afterTime}}, true
	case KindVersioned:
		return map[byte]entryForm{
			PartHistory: {at: atStart, windows: 1}, PartExpiry: {at: afterTime, windows: 1}, PartRight: {at: atStart},
		}, true
	case KindForeignKeyJoin:
		return map[byte]entryForm{PartLeft: {at: afterOtherKey}}, true
	case KindSuppression:
		return map[byte]entryForm{PartLeft: {at: atStart}, PartClosing: {at: afterTime}, PartRight: {at: afterTime}}, true
	case KindStreamTimers, KindWallTimers:
		return map[byte]entryForm{PartLeft: {at: atStart}, PartClosing: {at: afterTime}}, true
	case KindStreamJoin:
		scheduled := entryForm{at: inJoinSchedule, windows: 1}
		return map[byte]entryForm{
			PartLeft: {atStart, 1, LeftSide}, PartRight: {atStart, 1, RightSide},
			PartClosing: scheduled, PartExpiry: scheduled, PartRightClosing: scheduled, PartRightExpiry: scheduled,
			PartUnfinished: scheduled,
		}, true
	case KindSort, KindWaiting:
		return map[byte]entryForm{PartLeft: {at: inQueuedRecord}}, true
	case KindIndex:
		return map[byte]entryForm{PartIndexed: {at: atStart, windows: 1}, PartIndexEntries: {at: afterOtherKey}}, true
	case KindDeduplication:
		return map[byte]entryForm{PartLeft: {at: atStart, windows: 1}, PartExpiry: {at: afterTime, windows: 1}}, true
	}
	return nil, false
}

// windowForms returns the forms of the parts that an aggregation's windows add.
func (s Settings) windowForms() map[byte]entryForm {
	if s.Window == "" {
		return nil
	}
	forms := map[byte]entryForm{PartClosing: {at: afterTime}, PartExpiry: {at: afterTime}}
	switch s.Window {
	case SessionWindows:
		forms[PartLeft] = entryForm{at: atStart, windows: -1}
		forms[PartRight] = entryForm{at: atStart}
	case CalendarWindows:
		forms[PartPeriods] = entryForm{at: nowhere}
	case SlidingWindows:
		forms[PartLeft] = entryForm{at: atStart}
		forms[PartRight] = entryForm{at: afterTime}
	}
	return forms
}

// HasOnlyRows reports whether the store has no other part, so that its changelog has the keys and values of rows.
func (s Schema) HasOnlyRows() bool {
	forms, _ := s.entryForms()
	return s.HasRows() && s.Window == "" && (len(forms) == 0 || s.Kind == KindKeyValueStore)
}

// A PartReader finds the keys in the entries of one part of a store.
type PartReader struct {
	entryForm
	wrappings int
}

// ReadPart returns ErrUnknownEntry for a part that the store's kind does not have.
func (s Schema) ReadPart(part byte) (PartReader, error) {
	forms, known := s.entryForms()
	form, found := forms[part]
	if !found {
		form, found = s.windowForms()[part]
	}
	switch {
	case !known:
		return PartReader{}, ErrUnknownEntry
	case found:
	case part == PartRows && s.HasRows():
		form.at = atStart
	case slices.Contains([]byte{PartClock, PartArrivals, PartChanges}, part): // the last has EraseChanges
	default:
		return PartReader{}, ErrUnknownEntry
	}
	return PartReader{form, s.KeyWindows + form.windows}, nil
}

// HasKeys reports whether the part's entries belong to keys.
func (p PartReader) HasKeys() bool { return p.at != nowhere }

// Range returns a range that has all the entries of a stored key, and may have others.
func (p PartReader) Range(key []byte) KeyRange {
	if p.at != atStart {
		return KeyRange{}
	}
	return RowsOf(key, p.wrappings)
}

// Key returns the stored key, inside any windows, that an entry belongs to. The entry is given
// without its part. The key is nil if there is none, and may be a piece of entry or value.
func (p PartReader) Key(entry, value []byte) (key []byte, side Side, err error) {
	side = p.side
	switch p.at {
	case atStart:
		key = entry
	case afterTime:
		key, err = CutInts(entry, new(int64))
	case afterOtherKey:
		_, key, err = CutKey(entry)
	case inJoinSchedule:
		key, side, err = cutJoinSchedule(entry)
	case inQueuedRecord:
		key, err = queuedKey(value)
	}
	if key == nil || err != nil {
		return nil, side, err
	}
	key, err = Unwrap(key, p.wrappings)
	return key, side, err
}

// Unwrap takes some windows off a stored key.
func Unwrap(key []byte, windows int) (_ []byte, err error) {
	for i := 0; i < windows && err == nil; i++ {
		key, _, err = CutKey(key)
	}
	return key, err
}

func cutJoinSchedule(entry []byte) (key []byte, side Side, err error) {
	rest, err := CutInts(entry, new(int64))
	if err != nil || len(rest) == 0 {
		return nil, side, errKey
	}
	side = [...]Side{LeftSide, RightSide}[rest[0]&1]
	if rest[0] < NumberedEntry {
		return rest[1:], side, nil
	}
	key, err = CutInts(rest[1:], new(int64))
	return key, side, err
}

// queuedKey reads a waiting record, which begins with its kind, mark, time and key's length as varints.
// The length is -1 if it has no key. A changelog's tombstone has no record.
func queuedKey(record []byte) ([]byte, error) {
	if record == nil {
		return nil, nil
	}
	var length int64
	for range 4 {
		var size int
		length, size = binary.Varint(record)
		if size <= 0 {
			return nil, errKey
		}
		record = record[size:]
	}
	switch {
	case length == -1:
		return nil, nil
	case length < 0 || length > int64(len(record)):
		return nil, errKey
	}
	return record[:length], nil
}
