// Package remote runs a function on a database, wherever that is open: in this process, or
// in another that listens on the database's socket.
//
// A function is defined once, under a name, in a package that both processes link:
//
//	var describe = remote.Define("Describe", func(ctx context.Context, db *streambed.DB, name string) (Info, error) { ... })
//
//	info, err := describe.Call(ctx, conn, "orders")
//
// Over the socket, a call is one HTTP request on a connection of its own. The listener keeps
// nothing between calls, so a client that dies leaves nothing taken. Each call carries the
// token of the listener that Dial reached, so none reaches a database that has taken its place.
//
// Arguments and results travel as MessagePack, so only exported fields arrive, and times arrive
// in the local zone. The standard library's encodings would change them: gob turns an empty key
// into a missing one, and JSON replaces the bytes of a string that is not UTF-8.
// TestValuesArriveUnchanged fails with either.
package remote

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

// A Conn leads to a database. It is safe for concurrent use, and needs no closing.
type Conn struct {
	db     *streambed.DB // nil if the database is open in another process
	dir    string        // where that process has it
	client *http.Client  // nil if the database is open in this process
	token  string        // of the listener that Dial reached
}

// Local returns the way to a database that is open in this process.
func Local(db *streambed.DB) *Conn { return &Conn{db: db} }

// DB returns the database if it is open in this process. It is for work that cannot cross the socket.
func (c *Conn) DB() (*streambed.DB, error) {
	switch {
	case c == nil:
		return nil, errs.New(errs.Invalid, "the service is nil; get one from admin.New or admin.Dial")
	case c.isRemote():
		return nil, errs.New(errs.Invalid, "this call works only in the process that has %s open; use admin.New there", c.dir)
	}
	return c.db, access.Engine(c.db).Err()
}

func (c *Conn) isRemote() bool { return c != nil && c.client != nil }

// None stands for no argument, or no result.
type None struct{}

// A Func is a function with one result.
type Func[Arg, Result any] struct {
	name string
	run  func(context.Context, *streambed.DB, Arg) (Result, error)
	// errorsIn finds the errors among a result's fields. It is nil if there are none.
	errorsIn func(*Result) []*error
}

// Define lets other processes call run under a name. Call it only to initialise a package's variable.
func Define[Arg, Result any](name string, run func(context.Context, *streambed.DB, Arg) (Result, error)) Func[Arg, Result] {
	register(name, func(ctx context.Context, db *streambed.DB, arg Arg, _ *response) (Result, error) {
		return run(ctx, db, arg)
	})
	return Func[Arg, Result]{name: name, run: run}
}

// DefineWithErrors is Define for a result that has errors among its fields, which errorsIn finds.
// They keep their kinds, where the encoding alone would keep only their messages.
func DefineWithErrors[Arg, Result any](
	name string, run func(context.Context, *streambed.DB, Arg) (Result, error), errorsIn func(*Result) []*error,
) Func[Arg, Result] {
	register(name, func(ctx context.Context, db *streambed.DB, arg Arg, _ *response) (withErrors[Result], error) {
		result, err := run(ctx, db, arg)
		return packErrors(result, errorsIn), err
	})
	return Func[Arg, Result]{name: name, run: run, errorsIn: errorsIn}
}

// Call runs the function. Its result arrives even if it also returns an error.
func (f Func[Arg, Result]) Call(ctx context.Context, c *Conn, arg Arg) (result Result, _ error) {
	if c.isRemote() && f.errorsIn != nil {
		packed, err := request[Arg, withErrors[Result]](ctx, c, f.name, arg, nil)
		return packed.unpack(f.errorsIn), err
	}
	if c.isRemote() {
		return request[Arg, Result](ctx, c, f.name, arg, nil)
	}
	db, err := c.DB()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return result, err
	}
	return f.run(ctx, db, arg)
}

// An Action is a function with no result.
type Action[Arg any] struct{ f Func[Arg, None] }

// DefineAction is Define for a function with no result.
func DefineAction[Arg any](name string, run func(context.Context, *streambed.DB, Arg) error) Action[Arg] {
	return Action[Arg]{Define(name, func(ctx context.Context, db *streambed.DB, arg Arg) (None, error) {
		return None{}, run(ctx, db, arg)
	})}
}

// Call runs the function.
func (a Action[Arg]) Call(ctx context.Context, c *Conn, arg Arg) error {
	_, err := a.f.Call(ctx, c, arg)
	return err
}

// A Stream is a function with any number of results.
type Stream[Arg, Result any] struct {
	name string
	run  func(context.Context, *streambed.DB, Arg, Sender[Result]) error
}

// A Sender takes the results of a Stream.
type Sender[Result any] struct {
	// Send hands on a result, and keeps nothing of it. It blocks for as long as the caller is
	// not reading, so the function should hold nothing that others wait for.
	Send func(Result) error
	// Flush delivers what Send has buffered.
	Flush func() error
	// Abort makes a Send to another process fail, even one that is blocked. Any goroutine may call it.
	Abort func()
	// call is nil if the caller is in this process.
	call *response
}

// BeginFollowing counts the call among those that wait for records without end. It fails if there
// are so many that others would have no room. Call it at most once.
func (s Sender[Result]) BeginFollowing() error {
	if s.call == nil {
		return nil
	}
	if !s.call.take(s.call.server.followers) {
		return errTooManyFollowers
	}
	return nil
}

// DelayClose is for a caller that answers its last result with another call. A server that closes
// ends the function's context, but takes calls until the function has returned, for up to
// closeDelay. Call wait after the last result: it returns once the caller has left, or the time is up.
func (s Sender[Result]) DelayClose() (wait func(), _ error) {
	if s.call == nil {
		return func() {}, nil
	}
	if !s.call.take(s.call.server.delaying) {
		return nil, ErrClosing
	}
	return func() {
		if s.Flush() == nil {
			<-s.call.ended
		}
	}, nil
}

// DefineStream is Define for a function with any number of results.
func DefineStream[Arg, Result any](name string, run func(context.Context, *streambed.DB, Arg, Sender[Result]) error) Stream[Arg, Result] {
	register(name, func(ctx context.Context, db *streambed.DB, arg Arg, w *response) (none Result, _ error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(w.server.closing, cancel)()
		send := func(result Result) error { return w.encoder.Encode(&reply[Result]{Result: result}) }
		return none, run(ctx, db, arg, Sender[Result]{Send: send, Flush: w.flush, Abort: w.abort, call: w})
	})
	return Stream[Arg, Result]{name: name, run: run}
}

// errLoopEnded is what Send returns once the caller has left its loop.
var errLoopEnded = errors.New("the caller wants no more results")

// Call runs the function, and yields its results. Each is valid until the next. An error comes last.
func (s Stream[Arg, Result]) Call(ctx context.Context, c *Conn, arg Arg) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		ended := false
		err := s.call(ctx, c, arg, func(result Result) error {
			ended = ended || !yield(result, nil)
			if ended {
				return errLoopEnded
			}
			return nil
		})
		if err != nil && !ended {
			var none Result
			yield(none, err)
		}
	}
}

func (s Stream[Arg, Result]) call(ctx context.Context, c *Conn, arg Arg, send func(Result) error) error {
	if c.isRemote() {
		_, err := request(ctx, c, s.name, arg, send)
		return err
	}
	db, err := c.DB()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return s.run(ctx, db, arg, Sender[Result]{Send: send, Flush: func() error { return nil }, Abort: func() {}})
}
