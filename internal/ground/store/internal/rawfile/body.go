package rawfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
)

// BodyPrefix is the first byte of the keys of bodies.
const BodyPrefix = 'B'

// A body's key is BodyPrefix and then the fields of Body, which are big-endian.
const (
	BodyGroupLen = 1 + 8
	bodyKeyLen   = BodyGroupLen + 8 + 4
)

var (
	// Bodies has the keys of all bodies.
	Bodies = KeyRange{[]byte{BodyPrefix}, []byte{BodyPrefix + 1}}
	// IngestedKey is written by a commit once for each ingest that it takes. Its value is the key of
	// that ingest's last body. So a commit's batch in the WAL names all the bytes that belong to it.
	IngestedKey = []byte(string(MetaPrefix) + "ingested")
	// OpenIngestsKey tells which ingests no commit has taken.
	OpenIngestsKey = []byte(string(MetaPrefix) + "ingests")

	pointerMark = bytes.Repeat([]byte{0xff}, 14)
)

// A Body names the end of a bulk key's value, where that is stored under a key of its own. A
// body never changes, and its name is never used again. The zero value names none.
type Body struct {
	Group  uint64
	Ingest uint64 // never zero
	Index  uint32
}

// IsZero reports whether b names no body.
func (b Body) IsZero() bool { return b.Ingest == 0 }

// Compare orders bodies as their keys are.
func (b Body) Compare(other Body) int {
	return cmp.Or(cmp.Compare(b.Group, other.Group), cmp.Compare(b.Ingest, other.Ingest), cmp.Compare(b.Index, other.Index))
}

// Next returns the body that follows b in its ingest.
func (b Body) Next() Body { return Body{b.Group, b.Ingest, b.Index + 1} }

// Key returns the body's key.
func (b Body) Key() []byte { return b.appendKey(make([]byte, 0, bodyKeyLen+1)) }

func (b Body) appendKey(dst []byte) []byte {
	dst = append(dst, BodyPrefix)
	dst = binary.BigEndian.AppendUint64(dst, b.Group)
	dst = binary.BigEndian.AppendUint64(dst, b.Ingest)
	return binary.BigEndian.AppendUint32(dst, b.Index)
}

// ParseBody undoes Body.Key.
func ParseBody(key []byte) (_ Body, ok bool) {
	if len(key) != bodyKeyLen || key[0] != BodyPrefix {
		return Body{}, false
	}
	b := Body{
		Group:  binary.BigEndian.Uint64(key[1:]),
		Ingest: binary.BigEndian.Uint64(key[BodyGroupLen:]),
		Index:  binary.BigEndian.Uint32(key[BodyGroupLen+8:]),
	}
	return b, !b.IsZero()
}

// Pointer returns what is stored in front of the head of a value that ends with b.
func (b Body) Pointer() []byte {
	pointer := make([]byte, 0, len(pointerMark)+bodyKeyLen)
	return b.appendKey(append(pointer, pointerMark...))
}

// SplitPointer splits what is stored under a bulk key. The value is the head and then the body, if there is one.
func SplitPointer(stored []byte) (head []byte, _ Body) {
	rest, marked := bytes.CutPrefix(stored, pointerMark)
	if marked && len(rest) >= bodyKeyLen {
		if body, ok := ParseBody(rest[:bodyKeyLen]); ok {
			return rest[bodyKeyLen:], body
		}
	}
	return stored, Body{}
}
