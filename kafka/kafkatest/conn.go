package kafkatest

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// bufferBytes is how much one end can write before the other reads, about as with a socket.
// net.Pipe has no buffer, so a client that writes two requests before it reads would block for ever.
const bufferBytes = 4 << 20

// A conn is one end of a connection in memory. It waits only on a sync.Cond, which
// testing/synctest counts as durably blocked.
type conn struct {
	changed *sync.Cond // is shared by both ends, and its lock guards the rest
	peer    *conn

	unread                      bytes.Buffer
	closed                      bool
	readDeadline, writeDeadline deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer // wakes those who wait
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (d *deadline) set(at time.Time, changed *sync.Cond) {
	if d.timer != nil {
		d.timer.Stop()
	}
	d.at = at
	if at.IsZero() {
		return
	}
	d.timer = time.AfterFunc(time.Until(at), func() {
		changed.L.Lock()
		defer changed.L.Unlock()
		changed.Broadcast()
	})
}

func newConns() (client, server *conn) {
	client = &conn{changed: sync.NewCond(new(sync.Mutex))}
	client.peer = &conn{changed: client.changed, peer: client}
	return client, client.peer
}

// failure has the type that a socket's errors have, by which clients decide to try again.
func failure(op string, cause error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: address(), Err: cause}
}

func (c *conn) Read(b []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, failure("read", net.ErrClosed)
		case c.readDeadline.passed():
			return 0, failure("read", os.ErrDeadlineExceeded)
		case c.unread.Len() > 0 || len(b) == 0:
			c.changed.Broadcast()
			return c.unread.Read(b)
		case c.peer.closed:
			return 0, io.EOF
		}
		c.changed.Wait()
	}
}

// Write waits for room, and then adds all of b at once, so that concurrent writes do not mix.
func (c *conn) Write(b []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed || c.peer.closed:
			return 0, failure("write", net.ErrClosed)
		case c.writeDeadline.passed():
			return 0, failure("write", os.ErrDeadlineExceeded)
		case c.peer.unread.Len() < bufferBytes:
			c.changed.Broadcast()
			return c.peer.unread.Write(b)
		}
		c.changed.Wait()
	}
}

func (c *conn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.closed = true
	c.unread = bytes.Buffer{}
	c.readDeadline.set(time.Time{}, c.changed)
	c.writeDeadline.set(time.Time{}, c.changed)
	c.changed.Broadcast()
	return nil
}

func (c *conn) setDeadlines(at time.Time, deadlines ...*deadline) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return failure("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		d.set(at, c.changed)
	}
	return nil
}

func (c *conn) SetDeadline(at time.Time) error {
	return c.setDeadlines(at, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(at time.Time) error  { return c.setDeadlines(at, &c.readDeadline) }
func (c *conn) SetWriteDeadline(at time.Time) error { return c.setDeadlines(at, &c.writeDeadline) }

func (*conn) LocalAddr() net.Addr  { return address() }
func (*conn) RemoteAddr() net.Addr { return address() }
