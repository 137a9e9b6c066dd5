//go:build linux

package mirror

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A relay lies between a mirror and the broker, so that a test can act at an exact step
// of the mirror's work.
type relay struct {
	net.Listener
	mu   sync.Mutex
	trap *trap
}

// A trap waits for one request.
type trap struct {
	key  kmsg.Key
	skip int // how many of that kind pass first
	// arrives says that the request still goes to the broker, after spring.
	arrives bool
	// cuts closes the mirror's connection, so that it gets no answer.
	cuts   bool
	spring func()
}

func (r *relay) set(next trap) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trap = &next
}

// passes reports whether a request goes on to the broker.
func (r *relay) passes(key kmsg.Key, client io.Closer) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	trap := r.trap
	if trap == nil || trap.key != key {
		return true
	}
	trap.skip--
	if trap.skip >= 0 {
		return true
	}
	r.trap = nil
	trap.spring()
	if trap.cuts {
		_ = client.Close()
	}
	return trap.arrives
}

func newRelay(t *testing.T) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return &relay{Listener: listener}
}

func (r *relay) serve(broker string) {
	for {
		client, err := r.Accept()
		if err != nil {
			return
		}
		go r.carry(client, broker)
	}
}

// carry ends when the broker closes its side, which it does once it has answered all that it got.
func (r *relay) carry(client net.Conn, addr string) {
	defer client.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		r.forward(broker, client)
		_ = broker.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, broker)
}

func (r *relay) forward(broker io.Writer, client io.ReadCloser) {
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(client, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(client, frame[4:]); err != nil || !r.passes(kmsg.Key(binary.BigEndian.Uint16(frame[4:])), client) {
			return
		}
		if _, err := broker.Write(frame); err != nil {
			return
		}
	}
}
