package topiclog

import (
	"encoding/binary"

	"github.com/streambed/streambed/log"
)

// varints reads one field after another. Whether any failed is checked once, at the end.
type varints struct {
	rest   []byte
	failed bool
}

func (v *varints) unsigned() uint64 {
	x, n := binary.Uvarint(v.rest)
	v.skip(n)
	return x
}

func (v *varints) signed() int64 {
	x, n := binary.Varint(v.rest)
	v.skip(n)
	return x
}

func (v *varints) skip(n int) {
	v.failed = v.failed || n <= 0
	v.rest = v.rest[max(n, 0):]
}

// bytes reads a size, and returns so many bytes of the input.
func (v *varints) bytes() []byte {
	size := v.unsigned()
	if size > uint64(len(v.rest)) {
		v.failed = true
		return nil
	}
	field := v.rest[:size]
	v.rest = v.rest[size:]
	return field
}

func (v *varints) seq() log.Seq {
	return log.Seq{Commit: v.unsigned(), Timeline: v.unsigned(), Index: v.unsigned()}
}

func appendSeq(to []byte, s log.Seq) []byte {
	to = binary.AppendUvarint(to, s.Commit)
	to = binary.AppendUvarint(to, s.Timeline)
	return binary.AppendUvarint(to, s.Index)
}
