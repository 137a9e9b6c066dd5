package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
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
	pathPrefix  = "/1/"
	tokenHeader = "Streambed-Token"
	// maxCalls bounds the calls in progress, and with them the memory that stalled clients can hold.
	maxCalls = 2*maxFollowers + 8
	// maxFollowers leaves room for short calls, even while every follower commits.
	maxFollowers = 32
	// maxRequestBytes has room for the largest record, and for a batch of others before it.
	maxRequestBytes = 80 << 20
	bufferBytes     = 64 << 10
	// closeGrace is how long a closing server tries to deliver a reply.
	closeGrace = 100 * time.Millisecond
	// closeDelay is how long a closing server waits for the calls that have used DelayClose.
	closeDelay = 2 * time.Second
)

var errOtherVersion = errs.New(errs.Format,
	"the program that has the database open does not know this call; use a command of the same version of Streambed as the program")

var errTooManyCalls = errs.New(errs.InUse, "the program that has the database open is answering %d calls already; end some commands", maxCalls)

var errTooManyFollowers = errs.New(errs.InUse, "the program that has the database open has %d followers already; end some", maxFollowers)

// ErrClosing is the error of a call that the closing of the database, or of the listener, has ended.
var ErrClosing = errs.New(errs.Closed, "the program that had the database open has closed it")

var errOtherListener = errs.New(errs.Closed,
	"the program that had the database open has closed it, or ended; the database that is open there now may be another")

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
	calls *semaphore.Weighted
	// followers and delaying have a unit for each call that has used BeginFollowing or DelayClose.
	followers, delaying *semaphore.Weighted
	// token tells this server from any other that listens at the same path.
	token string
	// closing ends when Close begins, and ends the streams. Later, cancel ends every call.
	closing              context.Context
	beginClosing, cancel context.CancelFunc
	served               chan struct{} // closed once http.Serve has returned
	close                func() error
}

// Listen serves db on a socket in dir, which is the database's directory. The caller must be
// the only one to listen there.
func Listen(db *streambed.DB, dir *os.Root) (*Server, error) {
	socket, err := listenSocket(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{
		db:        db,
		socket:    socket,
		calls:     semaphore.NewWeighted(maxCalls),
		followers: semaphore.NewWeighted(maxFollowers),
		delaying:  semaphore.NewWeighted(maxCalls),
		token:     rand.Text(),
		cancel:    cancel,
		served:    make(chan struct{}),
	}
	s.closing, s.beginClosing = context.WithCancel(ctx)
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
	s.beginClosing()
	delay, endDelay := context.WithTimeout(context.Background(), closeDelay)
	defer endDelay()
	_ = s.delaying.Acquire(delay, maxCalls) // a client that has stalled is cut off
	s.cancel()
	err := s.socket.close()
	<-s.served
	_ = s.calls.Acquire(context.Background(), maxCalls) // it fails only if its context ends
	_ = s.http.Close()                                  // it reports only on the listener, which is closed
	return err
}

func (s *Server) answer(rw http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	w := s.newResponse(ctx, rw)
	defer w.release()
	defer context.AfterFunc(ctx, w.hurry)()
	if !w.take(s.calls) {
		_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the reply
		w.refuse(ctx, cmp.Or(ctx.Err(), errTooManyCalls))
		return
	}
	arg, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, maxRequestBytes))
	handle := handlers[r.URL.Path]
	token := r.Header.Get(tokenHeader)
	isDial := token == "" && r.URL.Path == pathPrefix+pingName
	switch {
	case err != nil:
		w.refuse(ctx, err)
	case isDial && s.closing.Err() != nil:
		w.refuse(ctx, ErrClosing)
	case !isDial && token != s.token:
		w.refuse(ctx, errOtherListener)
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
	server  *Server
	ended   <-chan struct{} // closed once the client has left, or the server has cancelled every call
	taken   []*semaphore.Weighted
}

func (s *Server) newResponse(ctx context.Context, rw http.ResponseWriter) *response {
	buffer := bufio.NewWriterSize(rw, bufferBytes)
	return &response{control: http.NewResponseController(rw), buffer: buffer, encoder: msgpack.NewEncoder(buffer), server: s, ended: ctx.Done()}
}

// take gives the call a unit of a limit until it ends, if one is left.
func (w *response) take(limit *semaphore.Weighted) bool {
	if !limit.TryAcquire(1) {
		return false
	}
	w.taken = append(w.taken, limit)
	return true
}

func (w *response) release() {
	for _, limit := range w.taken {
		limit.Release(1)
	}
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
	}
	cutOff := errors.Is(err, context.Canceled) || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errs.Closed)
	if cutOff && (w.server.closing.Err() != nil || errors.Is(err, errs.DatabaseClosed)) {
		err = ErrClosing
	}
	if w.encoder.Encode(&reply[Result]{Result: result, Last: true, Failure: failureOf(err)}) == nil {
		_ = w.flush()
	}
}
