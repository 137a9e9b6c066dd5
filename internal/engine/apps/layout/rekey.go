package layout

import "slices"

// Format 1 has msgpack and JSON keys as their codecs wrote them. Its stores are migrated.
// Changelogs keep that form for good: a record must replace the older ones of its key, and
// a changelog may be copied to a database that cannot tell which version wrote it.

// KeysDifferFromFormat1 reports whether format 1 has the store's keys in another form.
func (s Schema) KeysDifferFromFormat1() bool {
	differs := func(role Role) bool { return OrderOf(s.Codecs[role]) != format1OrderOf(s.Codecs[role]) }
	return differs(Keys) || s.Kind == KindForeignKeyJoin && differs(ForeignKeys)
}

// KeyFromFormat1 takes the key of any entry of the store, from its part on, as format 1
// has it. It returns the key that the entry has now, which may be the same slice.
func (s Schema) KeyFromFormat1(key []byte) ([]byte, error) {
	return s.rekey(key, format1OrderOf, OrderOf)
}

// KeyToFormat1 undoes KeyFromFormat1.
func (s Schema) KeyToFormat1(key []byte) ([]byte, error) {
	return s.rekey(key, OrderOf, format1OrderOf)
}

func (s Schema) rekey(key []byte, from, to func(codec string) Order) ([]byte, error) {
	if len(key) == 0 || !s.KeysDifferFromFormat1() {
		return key, nil
	}
	part := key[0]
	at, ok := s.keyPlace(key)
	if !ok {
		return key, nil
	}
	if len(key) < 1+at.offset {
		return nil, errKey
	}
	dst := append(roomFor(key), key[:1+at.offset]...)
	rest := key[1+at.offset:]
	if s.Kind == KindForeignKeyJoin && part == PartLeft {
		foreign, after, err := CutKey(rest)
		if err != nil {
			return nil, err
		}
		codec := s.Codecs[ForeignKeys]
		foreign, err = appendReordered(nil, foreign, s.ForeignKeyWindows, from(codec), to(codec))
		if err != nil {
			return nil, err
		}
		dst, rest = AppendKey(dst, foreign), after
	}
	return appendReordered(dst, rest, at.windows, from(s.Codecs[Keys]), to(s.Codecs[Keys]))
}

// appendReordered appends a key that some windows follow, in the form of another order.
func appendReordered(dst, stored []byte, windows int, from, to Order) ([]byte, error) {
	if windows == 0 {
		encoded, err := from.Undo(stored)
		if err != nil {
			return nil, err
		}
		return to.Append(dst, encoded)
	}
	inner, window, err := CutKey(stored)
	if err != nil {
		return nil, err
	}
	inner, err = appendReordered(roomFor(inner), inner, windows-1, from, to)
	return append(AppendKey(dst, inner), window...), err
}

// A keyPlace is where the entries of one part have the codec's key: after offset bytes,
// and inside some windows.
type keyPlace struct{ offset, windows int }

var format1Kinds = []Kind{
	KindTable, KindVersioned, KindCount, KindReduce, KindAggregate, KindTableCount, KindTableAggregate, KindTableJoin, KindForeignKeyJoin,
	KindSuppression, KindKeyValueStore, KindWindowStore, KindSessionStore, KindStreamJoin, KindProcessor, KindStreamTimers, KindWallTimers,
}

// keyPlace returns false for an entry that has no key, or that is of a kind which format 1 does not have.
func (s Schema) keyPlace(entry []byte) (_ keyPlace, ok bool) {
	const due = 8 // begins each entry of a schedule
	part, windows := entry[0], s.KeyWindows
	scheduled := part == PartClosing || part == PartExpiry
	switch {
	case part != PartRows && !slices.Contains(format1Kinds, s.Kind):
		return keyPlace{}, false
	case s.Kind == KindStreamJoin && scheduled:
		numbered := len(entry) > 1+due && entry[1+due] >= NumberedEntry
		return keyPlace{due + 1, windows + 1}, !numbered
	case s.Kind == KindStreamJoin:
		return keyPlace{0, windows + 1}, part == PartLeft || part == PartRight
	case s.Kind == KindVersioned && part == PartHistory:
		return keyPlace{0, windows + 1}, true
	case s.Kind == KindVersioned && part == PartExpiry:
		return keyPlace{due, windows + 1}, true
	case s.Kind == KindVersioned && part == PartRight:
		return keyPlace{0, windows}, true
	case s.Window == SessionWindows && part == PartLeft:
		return keyPlace{0, windows - 1}, windows > 0 // the list of a key's sessions
	case s.Window == SlidingWindows && part == PartRight, scheduled:
		return keyPlace{due, windows}, true
	}
	return keyPlace{0, windows}, part == PartRows || part == PartLeft
}
