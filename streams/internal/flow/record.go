package flow

import (
	"encoding/binary"
	"errors"

	"github.com/streambed/streambed/log"
)

// AppendEntry appends a record's time, key, value and headers, for a Decoder to read.
func AppendEntry(dst []byte, e *log.Entry) []byte {
	dst = binary.AppendVarint(dst, e.Time)
	dst = appendBytes(appendBytes(dst, e.Key), e.Value)
	dst = binary.AppendVarint(dst, int64(len(e.Headers)))
	for _, h := range e.Headers {
		dst = appendBytes(appendString(dst, h.Key), h.Value)
	}
	return dst
}

// AppendOrigin appends where a record came from, for a Decoder to read.
func AppendOrigin(dst []byte, o *Origin) []byte {
	dst = appendString(dst, o.Topic)
	for _, n := range [...]int64{int64(o.Partition), o.Offset, int64(o.Seq.Commit), int64(o.Seq.Timeline), int64(o.Seq.Index)} {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// appendBytes keeps nil distinct from empty.
func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

var errRecord = errors.New("a stored record is malformed")

// A Decoder reads fields from the front of Rest. What it returns aliases that. After a
// malformed field, Err is set and Rest is empty.
type Decoder struct {
	Rest []byte
	Err  error
}

func (d *Decoder) fail() { d.Rest, d.Err = nil, errRecord }

// Int reads what binary.AppendVarint wrote.
func (d *Decoder) Int() int64 {
	n, size := binary.Varint(d.Rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.Rest = d.Rest[size:]
	return n
}

func (d *Decoder) bytes() []byte {
	size := d.Int()
	if size < -1 || size > int64(len(d.Rest)) {
		d.fail()
	}
	if size == -1 || d.Err != nil {
		return nil
	}
	b := d.Rest[:size:size]
	d.Rest = d.Rest[size:]
	return b
}

// Entry reads what AppendEntry wrote. It reuses the room of e.Headers.
func (d *Decoder) Entry(e *log.Entry) {
	e.Time = d.Int()
	e.Key = d.bytes()
	e.Value = d.bytes()
	e.Headers = e.Headers[:0]
	for n := d.Int(); n > 0 && d.Err == nil; n-- {
		key := string(d.bytes())
		e.Headers = append(e.Headers, log.Header{Key: key, Value: d.bytes()})
	}
}

// Origin reads what AppendOrigin wrote.
func (d *Decoder) Origin() (o Origin) {
	o.Topic = string(d.bytes())
	o.Partition = int(d.Int())
	o.Offset = d.Int()
	o.Seq.Commit = uint64(d.Int())
	o.Seq.Timeline = uint64(d.Int())
	o.Seq.Index = uint64(d.Int())
	return o
}
