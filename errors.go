package streambed

import (
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// Errors to match with [errors.Is]. The error that a call returns says more.
var (
	// ErrClosed: the database, or the handle, has been closed.
	ErrClosed = errs.Closed
	// ErrConflict: a key was not at the version that [Topic.Expect] named. Nothing
	// was written, and the commit that won can be read. It also means that histories have
	// diverged: a mirror's and its source's, or a [Seq]'s and the database's.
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
	// ErrTrimmed: records that the reader had yet to read are gone. They were trimmed, or
	// a tombstone expired before it got there.
	ErrTrimmed = errs.Trimmed
)

// A DecodeError is a stored record that the topic's codecs refuse. It carries the whole record,
// so that nothing is lost by moving past it: see [log.DecodeError].
type DecodeError = log.DecodeError
