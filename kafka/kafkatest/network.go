package kafkatest

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// A Network leads to one broker, through memory. Give a client its Addr, and one of its ways to dial:
//
//	kgo.Dialer(network.DialContext)                   // franz-go
//	&kafka.Dialer{DialFunc: network.DialContext}      // kafka-go's Reader
//	&kafka.Transport{Dial: network.DialContext}       // kafka-go's Writer and Client
//	config.Net.Proxy.Dialer = network                 // sarama, with config.Net.Proxy.Enable
//
// In a bubble, sarama also needs UseNilMetrics of package go-metrics, whose ticker would stop the clock.
type Network struct{ listener *listener }

// Addr returns the broker's address, which only this network can reach.
func (n *Network) Addr() string { return n.listener.Addr().String() }

// Dial is DialContext with no context.
func (n *Network) Dial(network, address string) (net.Conn, error) {
	return n.DialContext(context.Background(), network, address)
}

// DialContext connects to the broker, whatever the address. It fails once the broker has stopped.
func (n *Network) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	client, server := newConns()
	err := ctx.Err()
	if err == nil {
		select {
		case n.listener.conns <- server:
			return client, nil
		case <-n.listener.closed:
			err = fmt.Errorf("the broker has stopped: %w", net.ErrClosed)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: n.listener.Addr(), Err: err}
}

// address is that of both ends of every connection. Clients need look up no name for it, and nothing
// listens on its port, so a client that does not use the Network fails and reaches no other broker.
func address() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 4} }

type listener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newListener() *listener {
	return &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (*listener) Addr() net.Addr { return address() }
