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

// A Record is a stored record. Its slices belong to whatever returned it.
type Record struct {
	Entry
	// Commit is the number of the commit that wrote the record, and Arrival the
	// time of that commit in Unix milliseconds.
	Commit  uint64
	Arrival int64
}

// Bounds describe what a partition holds at one instant.
type Bounds struct {
	// Start is the oldest offset that can be read, and End the offset that the
	// next record gets.
	Start, End int64
	// Bytes is the size of the partition's records as stored.
	Bytes int64
}
