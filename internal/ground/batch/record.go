package batch

// MaxHeaders bounds the headers of one record. Decoding enforces it; writers
// must keep to it. A header can take two bytes in a batch and forty in memory,
// so [MaxBytes] alone would let a small compressed batch claim over a gigabyte.
const MaxHeaders = 1 << 20

// The smallest encodings, in which every field is one byte.
const (
	minRecordBytes = 7
	minHeaderBytes = 2
)

// Header is a named value attached to a record. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

// Record is one entry of a batch.
type Record struct {
	Offset int64
	Time   int64 // milliseconds since the Unix epoch

	// A nil Key or Value is null, which differs from an empty one.
	Key, Value []byte
	Headers    []Header
}

// Size returns the bytes in the key, value and headers, without their framing.
func (r *Record) Size() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
