package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"syscall"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka"
)

// A cluster is a database on disk, served on one port that is open and one that needs SASL.
type cluster struct {
	plain, sasl string // addresses

	db       *streambed.DB
	stop     context.CancelFunc
	outcomes chan error // of the two listeners
}

func startCluster(s suite, dir string, log io.Writer) (*cluster, error) {
	plain, err := listenLocalhost(s.plainPort)
	if err != nil {
		return nil, err
	}
	sasl, err := listenLocalhost(s.saslPort)
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	db, err := streambed.Open(dir, &streambed.Options{Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		return nil, errors.Join(err, plain.Close(), sasl.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &cluster{plain: plain.name(), sasl: sasl.name(), db: db, stop: stop, outcomes: make(chan error, 2)}
	serve := func(l *localhost, users map[string]string) {
		c.outcomes <- kafka.Serve(ctx, db, l, &kafka.Options{AutoCreateTopics: true, Advertise: l.name(), Users: users})
	}
	go serve(plain, nil)
	go serve(sasl, s.users)
	return c, nil
}

// close also checks that the tests have left a sound database.
func (c *cluster) close() error {
	c.stop()
	return errors.Join(<-c.outcomes, <-c.outcomes, c.db.Verify(context.Background()), c.db.Close())
}

// A localhost listens on one port of every address that the name localhost has, so that
// a test that dials the name can reach no other program.
type localhost struct {
	listeners []net.Listener
	accepted  chan net.Conn
	closed    chan struct{}
	closing   sync.Once
}

func listenLocalhost(port int) (*localhost, error) {
	ips, err := net.LookupIP("localhost")
	if err != nil {
		return nil, err
	}
	l := &localhost{accepted: make(chan net.Conn), closed: make(chan struct{})}
	seen := map[string]bool{}
	for _, ip := range append([]net.IP{net.IPv4(127, 0, 0, 1)}, ips...) {
		if seen[ip.String()] {
			continue
		}
		seen[ip.String()] = true
		if !ip.IsLoopback() {
			return nil, errors.Join(fmt.Errorf("localhost has the address %s, which is not loopback", ip), l.Close())
		}
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port})
		if ip.To4() == nil && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)) {
			continue // IPv6 is off, so no other program has this address either.
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("the tests dial port %d, so stop the program that has it: %w", port, err), l.Close())
		}
		port = listener.Addr().(*net.TCPAddr).Port
		l.listeners = append(l.listeners, listener)
		go l.acceptFrom(listener)
	}
	return l, nil
}

func (l *localhost) acceptFrom(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue // The port stays ours for as long as the tests run.
		}
		select {
		case l.accepted <- conn:
		case <-l.closed:
			_ = conn.Close()
		}
	}
}

func (l *localhost) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *localhost) Close() (err error) {
	l.closing.Do(func() {
		close(l.closed)
		for _, listener := range l.listeners {
			err = errors.Join(err, listener.Close())
		}
	})
	return err
}

func (l *localhost) Addr() net.Addr { return l.listeners[0].Addr() }

func (l *localhost) name() string { return "localhost:" + strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }
