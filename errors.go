package streambed

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
)

// Errors to match with [errors.Is]. The error that a call returns says more.
var (
	// ErrClosed: the database, or the handle, has been closed.
	ErrClosed = errs.Closed
	// ErrConflict: a key was not at the version that [Topic.Expect] named. Nothing
	// was written, and the commit that won can be read. A mirror returns it when its
	// two sides have diverged.
	ErrConflict = errs.Conflict
	// ErrCorrupt: stored data failed a check.
	ErrCorrupt = errs.Corrupt
	// ErrFormat: the directory holds something else, or a newer format.
	ErrFormat = errs.Format
	// ErrInUse: the directory, or the name, is held by someone else.
	ErrInUse = errs.InUse
	// ErrInvalid: an argument or option is wrong. Nothing was written.
	ErrInvalid = errs.Invalid
	// ErrNotFound: the topic, group or database does not exist, or no longer does.
	ErrNotFound = errs.NotFound
	// ErrReadOnly: the database was opened with Options.ReadOnly, or the topic is a mirror.
	ErrReadOnly = errs.ReadOnly
	// ErrTooLarge: a record, batch or commit is over its limit. Nothing was written.
	ErrTooLarge = errs.TooLarge
	// ErrTopicExists: [DB.CreateTopic] found the name taken.
	ErrTopicExists = errs.TopicExists
	// ErrTrimmed: records that the reader had yet to read are gone. Its offset is before
	// the oldest that the partition has, or a tombstone expired before it got there.
	ErrTrimmed = errs.Trimmed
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
