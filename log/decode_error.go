package log

import (
	"fmt"
	"time"
)

// A DecodeError is a stored record that the topic's codecs refuse. It carries
// the whole record, so that nothing is lost by moving past it: with a consumer's Skip,
// an application's Options.OnFailure, or by going on with the loop of a scan.
type DecodeError struct {
	Topic     string
	Partition int
	Offset    int64
	// Key is nil if the record has none, and Value if it is a tombstone.
	Key, Value []byte
	Time       time.Time
	Headers    []Header
	Err        error
}

// Position returns where the record is.
func (e *DecodeError) Position() Position { return Position{Partition: e.Partition, Offset: e.Offset} }

func (e *DecodeError) Error() string {
	return fmt.Sprintf("streambed: %s/%d: cannot decode offset %d: %v; use the writer's codec, or skip the record",
		e.Topic, e.Partition, e.Offset, e.Err)
}

// Unwrap returns the codec's error.
func (e *DecodeError) Unwrap() error { return e.Err }
