// Package errs holds the errors that every layer shares. Package streambed
// documents and exports them.
package errs

import (
	"errors"
	"fmt"
	"strings"
)

// The kinds of error that callers can match with errors.Is.
//
//nolint:staticcheck // they are read as errs.Closed, where a prefix would stutter
var (
	Closed      = errors.New("streambed: closed")
	Conflict    = errors.New("streambed: version conflict")
	Corrupt     = errors.New("streambed: stored data is damaged")
	Format      = errors.New("streambed: not a database that this version can open")
	InUse       = errors.New("streambed: in use")
	Invalid     = errors.New("streambed: invalid argument")
	NotFound    = errors.New("streambed: not found")
	NotOwner    = errors.New("streambed: partition is not assigned to this consumer")
	ReadOnly    = errors.New("streambed: the database is read-only")
	TooLarge    = errors.New("streambed: too large")
	TopicExists = errors.New("streambed: topic exists")
	Trimmed     = errors.New("streambed: offset was trimmed")
)

// DatabaseClosed is the error of a call that comes after the database was closed. It matches Closed.
var DatabaseClosed = New(Closed, "the database is closed; open it again")

// New returns an error that matches kind, and whatever the format wraps with %w. Its
// message is the format's, after "streambed: ", and does not include kind's.
func New(kind error, format string, args ...any) error {
	return &kindError{kind: kind, error: fmt.Errorf("streambed: "+format, args...)}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }

// Bare returns err without the prefix of its message, to be quoted in another.
func Bare(err error) error { return bare{err} }

type bare struct{ error }

func (e bare) Error() string { return strings.TrimPrefix(e.error.Error(), "streambed: ") }
func (e bare) Unwrap() error { return e.error }
