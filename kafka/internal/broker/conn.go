package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
)

const (
	// handshakeTimeout is how long a client has for TLS and SASL, idleTimeout how long it
	// may send nothing, and frameTimeout how long one request or response may take to transfer.
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 10 * time.Minute
	frameTimeout     = time.Minute

	lingerTime = 250 * time.Millisecond

	// maxInFlight bounds a connection's unanswered produce requests. Idempotent
	// producers have five.
	maxInFlight = 8
)

// A conn is one client's connection.
type conn struct {
	*server
	ctx    context.Context
	cancel context.CancelCauseFunc
	socket net.Conn
	in     *bufio.Reader
	opened time.Time

	host  string // as advertised to this client
	port  int32
	login login
	byUID map[topiclog.UID]*topiclog.Topic

	transactions *transaction.Connection

	readsSnappy    bool // the client has named software that does
	lastFetchBytes int  // of records in the latest response, which the next is likely to match

	inFlight chan struct{}
	answered chan struct{} // closed once every request so far has its response
}

// A call is one request on its way to its response.
type call struct {
	*conn
	correlation int32
	clientID    string
	request     kmsg.Request
	share       share

	// A handler may set these.
	responseBytes int    // about how large the response is, if it is large
	finish        func() // completes the response; it may wait for the disk, and must be called
	afterResponse func() // is done once the response has been sent
	noResponse    bool   // no response is sent
	closeReason   error  // the connection ends after the response, for this reason
}

func (s *server) serveConn(ctx context.Context, socket net.Conn) {
	c := &conn{server: s, socket: socket, opened: time.Now(), host: s.Host, port: s.Port}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.inFlight = make(chan struct{}, maxInFlight)
	c.answered = make(chan struct{})
	close(c.answered)
	closed := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		_ = socket.Close()
		close(closed)
	})

	err := c.serveRequests()
	if errors.Is(err, io.EOF) {
		<-c.answered // it may only have closed its own half
	}
	c.cancel(err)
	<-c.answered
	<-closed
	err = context.Cause(c.ctx)
	if ctx.Err() == nil && !errors.Is(err, io.EOF) {
		level := slog.LevelWarn
		if _, network := errors.AsType[*net.OpError](err); network {
			level = slog.LevelDebug
		}
		s.db.Logger().Log(ctx, level, "dropped a Kafka client", "client", socket.RemoteAddr(), "error", err)
	}
}

func (c *conn) serveRequests() (err error) {
	defer func() {
		if cause := recover(); cause != nil { // A bad request must not end the program that embeds us.
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	err = c.handshake()
	for err == nil {
		err = c.serveRequest()
	}
	return err
}

func (c *conn) handshake() error {
	if local, ok := c.socket.LocalAddr().(*net.TCPAddr); ok && c.Host == "" {
		c.host = local.IP.String()
		c.port = int32(local.Port)
	}
	if c.TLS != nil {
		secure := tls.Server(c.socket, c.TLS)
		if err := errors.Join(secure.SetDeadline(c.opened.Add(handshakeTimeout)), secure.Handshake()); err != nil {
			return err
		}
		// The certificate is for the name that the client asked for.
		if name := secure.ConnectionState().ServerName; name != "" && c.Host == "" {
			c.host = name
		}
		c.socket = secure
	}
	c.in = bufio.NewReader(c.socket)
	return nil
}

func (c *conn) serveRequest() error {
	call := &call{conn: c, share: share{budget: c.budget, evict: c.cancel}}
	defer call.share.release()
	if err := call.read(); err != nil {
		return err
	}
	if c.transactions == nil {
		_, greets := call.request.(*kmsg.ApiVersionsRequest)
		c.transactions = c.db.Transactions().NewConnection(greets)
	}
	_, produces := call.request.(*kmsg.ProduceRequest)
	resume := call.share.waitForClient()
	if produces {
		c.inFlight <- struct{}{}
	} else {
		<-c.answered
	}
	resume()

	response := c.apis[call.request.Key()].handle(call)
	if !produces {
		err := call.respond(response, &call.share)
		call.share.release()
		if err == nil && call.afterResponse != nil {
			call.afterResponse()
		}
		if errors.Is(err, kerr.SaslAuthenticationFailed) {
			c.linger()
		}
		return err
	}
	earlier := c.answered
	answered := make(chan struct{})
	c.answered = answered
	go func() {
		defer func() { <-c.inFlight }()
		defer close(answered)
		call.finish()
		<-earlier
		own := share{budget: c.budget}
		defer own.release()
		if err := call.respond(response, &own); err != nil {
			c.cancel(err)
		}
	}()
	return nil
}

// linger lets the client be the one to close. kafka-python drops a response that arrives
// together with the connection's end, and would never learn that its password is wrong.
func (c *conn) linger() {
	_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = c.in.Peek(1) // however it ends, so does the connection
}

// deadline returns the time d from now, or the end of the handshake if that comes first.
func (c *conn) deadline(d time.Duration) time.Time {
	if !c.loggedIn() {
		return c.opened.Add(handshakeTimeout)
	}
	return time.Now().Add(d)
}
