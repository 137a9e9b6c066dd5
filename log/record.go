package log

// A Header is a named value that travels with a record. Headers keep their order, keys
// may repeat, and a nil Value stays distinct from an empty one.
type Header struct {
	Key   string
	Value []byte
}

// An Entry is the part of a record that Kafka's batch format holds.
type Entry struct {
	Offset int64
	// Time is the record's timestamp, in Unix milliseconds.
	Time int64
	// Key is nil if the record has none, and Value is nil if it is a tombstone. Nil
	// differs from empty.
	Key, Value []byte
	Headers    []Header
}

// Size returns the bytes in the key, value and headers, without their framing.
func (e *Entry) Size() int {
	n := len(e.Key) + len(e.Value)
	for _, h := range e.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// A Record is a stored record. Its slices belong to the [Reader] that returned it: use
// Clone to keep it.
type Record struct {
	Entry
	Topic     string
	Partition int
	Seq       Seq
	// Arrival is the time of the record's commit, in Unix milliseconds.
	Arrival int64
}

// Clone returns a copy that shares no memory with r.
func (r *Record) Clone() Record {
	clone := *r
	data := make([]byte, 0, r.Size())
	keep := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		data = append(data, b...)
		return data[len(data)-len(b) : len(data) : len(data)]
	}
	clone.Key = keep(r.Key)
	clone.Value = keep(r.Value)
	clone.Headers = nil
	for _, h := range r.Headers {
		clone.Headers = append(clone.Headers, Header{Key: h.Key, Value: keep(h.Value)})
	}
	return clone
}

// Bounds describe what a partition holds at one instant.
type Bounds struct {
	// Start is the oldest offset that can be read, and End the offset that the
	// next record gets.
	Start, End int64
	// Bytes is the size of the partition's records as stored.
	Bytes int64
}
