// Package kafkatest gives a test a Kafka broker of its own, in a few milliseconds and
// with nothing to install.
//
//	addr, db := kafkatest.Start(t)
//
// The code under test takes addr as its bootstrap server. The test reaches the same
// topics through db.
//
// [StartInMemory] needs no socket, and so works inside [testing/synctest], where a session's
// timeout passes in no time. Its clients must dial through the [Network] that it returns.
package kafkatest

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka"
)

// Start serves an empty database in memory, which creates topics as clients ask for
// them. Both are gone when the test ends.
func Start(t testing.TB) (addr string, db *streambed.DB) {
	t.Helper()
	db = open(t)
	return Serve(t, db, &kafka.Options{AutoCreateTopics: true}), db
}

// StartInMemory is [Start] with no socket. In a [testing/synctest] bubble, call it inside the bubble.
func StartInMemory(t testing.TB) (*Network, *streambed.DB) {
	t.Helper()
	db := open(t)
	return ServeInMemory(t, db, &kafka.Options{AutoCreateTopics: true}), db
}

func open(t testing.TB) *streambed.DB {
	t.Helper()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Errorf("closing the database: %v", err)
		}
	})
	return db
}

// Serve serves db on a free port of loopback, until the test ends or db is closed.
func Serve(t testing.TB, db *streambed.DB, opts *kafka.Options) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	serve(t, db, listener, opts)
	return listener.Addr().String()
}

// ServeInMemory is [Serve] with no socket.
func ServeInMemory(t testing.TB, db *streambed.DB, opts *kafka.Options) *Network {
	t.Helper()
	listener := newListener()
	serve(t, db, listener, opts)
	return &Network{listener}
}

func serve(t testing.TB, db *streambed.DB, listener net.Listener, opts *kafka.Options) {
	t.Helper()
	// Not the test's context, which ends before the clients that later cleanups close.
	ctx, stop := context.WithCancel(context.Background())
	accepting := &signalling{Listener: listener, called: make(chan struct{}, 1)}
	outcome := make(chan error, 1)
	go func() { outcome <- kafka.Serve(ctx, db, accepting, opts) }()
	select {
	case <-accepting.called:
	case err := <-outcome:
		stop()
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		if err := <-outcome; err != nil && !errors.Is(err, streambed.ErrClosed) {
			t.Errorf("serving Kafka clients: %v", err)
		}
	})
}

// A signalling listener tells when the server has begun to accept.
type signalling struct {
	net.Listener
	called chan struct{}
}

func (l *signalling) Accept() (net.Conn, error) {
	select {
	case l.called <- struct{}{}:
	default:
	}
	return l.Listener.Accept()
}
