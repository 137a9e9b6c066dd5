// Package broker answers Kafka's requests from a database, as a cluster of one node.
//
// A connection's goroutine reads and handles its requests in turn (conn.go). Only a
// produce request's wait for the disk overlaps with the requests after it. apis.go
// lists what is served, and each family of requests has a file.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/coordinator"
	"github.com/streambed/streambed/log"
)

// nodeID is this broker's. It leads every partition and coordinates every group.
const nodeID = 1

// Config is kafka.Options, checked and with their defaults.
type Config struct {
	AutoCreate bool
	Defaults   log.Config
	// Host and Port are what is advertised, unless Host is empty.
	Host  string
	Port  int32
	TLS   *tls.Config
	Users map[string]string

	MaxConnections, MaxRequestBytes, MaxBufferedBytes int
}

type server struct {
	Config
	db        *engine.DB
	clusterID string
	apis      apis
	accounts  *accounts // nil if nobody need log in
	budget    *budget
	groups    *coordinator.Coordinator
	// decoding has a place for each core. It bounds how many requests are decompressed at once.
	decoding chan struct{}
	// warming is held by the one fetch that reads ahead. More would crowd the cache and the cores.
	warming sync.Mutex
	sweep   sweep
}

func newServer(ctx context.Context, db *engine.DB, config Config) (s *server, err error) {
	s = &server{
		Config: config, db: db, apis: newAPIs(), budget: newBudget(config.MaxBufferedBytes),
		groups: coordinator.New(db), decoding: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	if s.accounts, err = newAccounts(config.Users); err != nil {
		return nil, err
	}
	s.clusterID, err = db.ClusterID(ctx)
	return s, err
}

// Serve is kafka.Serve.
func Serve(parent context.Context, db *engine.DB, listener net.Listener, config Config) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	stopped := make(chan struct{})
	defer close(stopped)
	detach, err := db.Attach(func() error {
		stop(errs.DatabaseClosed)
		<-stopped
		return nil
	})
	if err != nil {
		return err
	}
	defer detach()

	s, err := newServer(ctx, db, config)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		var conns sync.WaitGroup
		err = s.accept(ctx, listener, &conns)
		stop(err)
		conns.Wait()
		s.groups.Close()
	}
	if parent.Err() != nil {
		return nil
	}
	stop(err)
	return context.Cause(ctx)
}

func (s *server) accept(ctx context.Context, listener net.Listener, conns *sync.WaitGroup) error {
	open := make(chan struct{}, s.MaxConnections)
	for {
		socket, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil || !outOfResources(err) {
				return fmt.Errorf("streambed: accepting Kafka clients: %w", err)
			}
			s.db.Logger().Warn("cannot accept a Kafka client yet", "error", err)
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
			}
			continue
		}
		select {
		case open <- struct{}{}:
			conns.Go(func() {
				defer func() { <-open }()
				s.converse(ctx, socket)
			})
		default:
			s.db.Logger().Warn("refused a Kafka client: too many connections", "client", socket.RemoteAddr(), "limit", s.MaxConnections)
			_ = socket.Close()
		}
	}
}

// outOfResources is true when the process has no descriptor left, as net/http tells it.
func outOfResources(err error) bool {
	var temporary interface{ Temporary() bool }
	return errors.As(err, &temporary) && temporary.Temporary()
}
