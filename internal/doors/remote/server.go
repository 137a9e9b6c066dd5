package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
)

const (
	// pathPrefix comes before a function's name. Its number must change whenever a release
	// gives a new meaning to an argument or a result.
	pathPrefix = "/1/"
	// maxCalls bounds the calls in progress, and with them the memory that stalled clients can hold.
	maxCalls = 32
	// maxRequestBytes has room for the largest record, and for a batch of others before it.
	maxRequestBytes = 80 << 20
	bufferBytes     = 64 << 10
	// closeGrace is how long a closing server tries to deliver a reply.
	closeGrace = 100 * time.Millisecond
)

var errOtherVersion = errs.New(errs.Format,
	"the program that has the database open does not know this call; use a command of the same version of Streambed as the program")

var errTooManyCalls = errs.New(errs.InUse, "the program that has the database open is answering %d calls already; end some commands", maxCalls)

// A handler runs a function with an encoded argument, and writes its replies.
type handler func(ctx context.Context, db *streambed.DB, arg []byte, w *response)

// handlers has every function, by its path. It changes only while packages are initialised.
var handlers = map[string]handler{}

func register[Arg, Result any](name string, run func(context.Context, *streambed.DB, Arg, *response) (Result, error)) {
	if handlers[pathPrefix+name] != nil {
		panic("remote: two functions are named " + name)
	}
	handlers[pathPrefix+name] = func(ctx context.Context, db *streambed.DB, encoded []byte, w *response) {
		decoder := msgpack.NewDecoder(bytes.NewReader(encoded))
		decoder.DisallowUnknownFields(true) // to ignore a newer client's option would be to do something else
		var arg Arg
		if err := decoder.Decode(&arg); err != nil {
			w.refuse(ctx, errOtherVersion)
			return
		}
		result, err := run(ctx, db, arg, w)
		finish(ctx, w, result, err)
	}
}

// A Server answers calls on a database's socket.
type Server struct {
	db     *streambed.DB
	socket *socket
	http   *http.Server
	// calls has a unit for each call in progress. Close takes them all.
	calls  *semaphore.Weighted
	cancel context.CancelCauseFunc
	served chan struct{} // closed once http.Serve has returned
	close  func() error
}

// Listen serves db on a socket in dir, which is the database's directory. The caller must be
// the only one to listen there.
func Listen(db *streambed.DB, dir *os.Root) (*Server, error) {
	socket, err := listenSocket(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &Server{db: db, socket: socket, calls: semaphore.NewWeighted(maxCalls), cancel: cancel, served: make(chan struct{})}
	s.close = sync.OnceValue(s.stop)
	logger := access.Engine(db).Logger()
	s.http = &http.Server{
		Handler:     http.HandlerFunc(s.answer),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(logger.Handler(), slog.LevelError),
	}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(socket.listener); ctx.Err() == nil {
			logger.Error("the admin socket has failed, so the command no longer reaches this database", "err", err)
		}
	}()
	return s, nil
}

// Close removes the socket and cancels the calls in progress. It returns once none of them uses the database.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop() error {
	s.cancel(errs.DatabaseClosed)
	err := s.socket.close()
	<-s.served
	_ = s.calls.Acquire(context.Background(), maxCalls) // it fails only if its context ends
	_ = s.http.Close()                                  // it reports only on the listener, which is closed
	return err
}

func (s *Server) answer(rw http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	w := newResponse(rw)
	defer context.AfterFunc(ctx, w.hurry)()
	if !s.calls.TryAcquire(1) {
		_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the reply
		w.refuse(ctx, cmp.Or(ctx.Err(), errTooManyCalls))
		return
	}
	defer s.calls.Release(1)
	arg, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, maxRequestBytes))
	handle := handlers[r.URL.Path]
	switch {
	case err != nil:
		w.refuse(ctx, err)
	case handle == nil:
		w.refuse(ctx, errOtherVersion)
	default:
		handle(ctx, s.db, arg, w)
	}
}

// A response carries replies to a client.
type response struct {
	control *http.ResponseController
	buffer  *bufio.Writer
	encoder *msgpack.Encoder
}

func newResponse(rw http.ResponseWriter) *response {
	buffer := bufio.NewWriterSize(rw, bufferBytes)
	return &response{control: http.NewResponseController(rw), buffer: buffer, encoder: msgpack.NewEncoder(buffer)}
}

func (w *response) flush() error {
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	return w.control.Flush()
}

// hurry keeps a stalled client from delaying a call that has been cancelled. Like abort, it
// fails only if the connection is closed already.
func (w *response) hurry() {
	_ = w.control.SetReadDeadline(time.Now())
	_ = w.control.SetWriteDeadline(time.Now().Add(closeGrace))
}

func (w *response) abort() { _ = w.control.SetWriteDeadline(time.Now()) }

// refuse ends a call that was never run. A nil result decodes as the zero value of any type.
func (w *response) refuse(ctx context.Context, err error) { finish[*None](ctx, w, nil, err) }

// finish sends the last reply. If that fails the client is gone, and nobody is left to tell.
func finish[Result any](ctx context.Context, w *response, result Result, err error) {
	if ctx.Err() != nil {
		w.hurry() // the grace may have run out while the function was finishing a commit
		if errors.Is(err, context.Canceled) || errors.Is(err, os.ErrDeadlineExceeded) {
			err = context.Cause(ctx)
		}
	}
	if w.encoder.Encode(&reply[Result]{Result: result, Last: true, Failure: failureOf(err)}) == nil {
		_ = w.flush()
	}
}
