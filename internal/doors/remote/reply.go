package remote

import (
	"errors"

	"github.com/streambed/streambed/internal/ground/errs"
)

// A reply is one value in the body of a response. A stream has one for each result, and
// every response ends with one that is marked Last.
type reply[Result any] struct {
	Result  Result
	Last    bool     `msgpack:",omitempty"`
	Failure *failure `msgpack:",omitempty"`
}

// kinds are the errors that errors.Is still matches on the other side of the socket.
var kinds = map[string]error{
	"closed":       errs.Closed,
	"conflict":     errs.Conflict,
	"corrupt":      errs.Corrupt,
	"format":       errs.Format,
	"in use":       errs.InUse,
	"invalid":      errs.Invalid,
	"not found":    errs.NotFound,
	"read-only":    errs.ReadOnly,
	"too large":    errs.TooLarge,
	"topic exists": errs.TopicExists,
	"trimmed":      errs.Trimmed,
}

// A failure is an error as it crosses the socket.
type failure struct {
	Message string
	Kinds   []string
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: err.Error()}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kinds = append(f.Kinds, name)
		}
	}
	return f
}

func (f *failure) err() error {
	if f == nil {
		return nil
	}
	e := &remoteError{message: f.Message}
	for _, name := range f.Kinds {
		if kind := kinds[name]; kind != nil {
			e.kinds = append(e.kinds, kind)
		}
	}
	return e
}

// A remoteError has the message and the kinds of an error in another process.
type remoteError struct {
	message string
	kinds   []error
}

func (e *remoteError) Error() string   { return e.message }
func (e *remoteError) Unwrap() []error { return e.kinds }

// withErrors is a result as it crosses the socket, with a failure for each error among its fields.
type withErrors[Result any] struct {
	Result   Result
	Failures []*failure
}

func packErrors[Result any](result Result, errorsIn func(*Result) []*error) withErrors[Result] {
	packed := withErrors[Result]{Result: result}
	for _, field := range errorsIn(&result) {
		packed.Failures = append(packed.Failures, failureOf(*field))
	}
	return packed
}

func (w withErrors[Result]) unpack(errorsIn func(*Result) []*error) Result {
	for i, field := range errorsIn(&w.Result) {
		if i < len(w.Failures) {
			*field = w.Failures[i].err()
		}
	}
	return w.Result
}
