package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/errs"
)

// ErrNoAnswer marks a call that may have been carried out, though its answer never came.
// The error also matches errs.Closed.
var ErrNoAnswer = errors.New("no answer came")

// pingName is the one call that needs no token. It returns the listener's.
const pingName = "Ping"

func init() {
	register(pingName, func(_ context.Context, _ *streambed.DB, _ None, w *response) (string, error) {
		return w.server.token, nil
	})
}

// Ping returns once the process that was dialled has answered.
func (c *Conn) Ping(ctx context.Context) error {
	_, err := request[None, string](ctx, c, pingName, None{}, nil)
	return err
}

// Dial returns the way to the process that listens in dir. If none does, the error matches errs.NotFound.
// Once that listener is gone, every call fails with errs.Closed, whoever listens there later.
func Dial(ctx context.Context, dir string) (*Conn, error) {
	absolute, err := filepath.EvalSymlinks(dir)
	if err == nil {
		absolute, err = filepath.Abs(absolute)
	}
	if err != nil {
		return nil, dialError(dir, err)
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dialSocket(ctx, absolute)
			if err != nil {
				return nil, unreachable{dialError(dir, err)}
			}
			return conn, nil
		},
		DisableKeepAlives:  true,
		DisableCompression: true,
	}
	c := &Conn{dir: dir, client: &http.Client{Transport: transport}}
	c.token, err = request[None, string](ctx, c, pingName, None{}, nil)
	if errors.Is(err, errs.Closed) {
		return nil, dialError(dir, errNoListener)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Dir returns the directory that was dialled, or "" if the database is open in this process.
func (c *Conn) Dir() string {
	if c == nil {
		return ""
	}
	return c.dir
}

// unreachable is the error of a call that was never sent.
type unreachable struct{ error }

func dialError(dir string, err error) error {
	if isNoListener(err) {
		return errs.New(errs.NotFound, "no program listens in %s; the one that has the database open must call admin.Listen", dir)
	}
	return fmt.Errorf("streambed: cannot reach the program that has %s open: %w", dir, err)
}

// request calls a function in another process. It passes a stream's results to each, and
// returns what the last reply has.
func request[Arg, Result any](ctx context.Context, c *Conn, name string, arg Arg, each func(Result) error) (none Result, _ error) {
	body, err := msgpack.Marshal(&arg)
	if err != nil {
		return none, err
	}
	answer, err := c.post(ctx, name, body)
	if err != nil {
		return none, err
	}
	defer func() { _ = answer.Close() }() // it was only read
	decoder := msgpack.NewDecoder(bufio.NewReaderSize(answer, bufferBytes))
	for {
		var r reply[Result]
		if err := decoder.Decode(&r); err != nil {
			return none, c.transportError(ctx, err)
		}
		if r.Last {
			return r.Result, r.Failure.err()
		}
		if each == nil {
			return none, errOtherVersion
		}
		if err := each(r.Result); err != nil {
			return none, err
		}
		if err := ctx.Err(); err != nil {
			return none, err
		}
	}
}

func (c *Conn) post(ctx context.Context, name string, body []byte) (io.ReadCloser, error) {
	if len(body) > maxRequestBytes {
		return nil, errs.New(errs.TooLarge, "a call of %d bytes is over the socket's limit of %d; send less at once", len(body), maxRequestBytes)
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://streambed"+pathPrefix+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set(tokenHeader, c.token)
	answer, err := c.client.Do(r)
	if err != nil {
		return nil, c.transportError(ctx, err)
	}
	return answer.Body, nil
}

func (c *Conn) transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL means nothing to the user
	}
	cause, neverSent := errors.AsType[unreachable](err)
	switch {
	case !neverSent:
		return errs.New(errs.Closed, "the connection to the program that has %s open was lost, and %w (%v)", c.dir, ErrNoAnswer, err)
	case errors.Is(cause.error, errs.NotFound):
		return errs.New(errs.Closed, "the program that had %s open has closed it, or ended", c.dir)
	}
	return cause.error
}
