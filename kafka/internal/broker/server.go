// Package broker answers Kafka's requests from a database, as a cluster of one node.
//
// A connection's goroutine reads and handles its requests in turn (conn.go). Only a
// produce request's wait for the disk overlaps with the requests after it. apis.go
// lists what is served, and each family of requests has a file.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/kafka/internal/coordinator"
	"github.com/streambed/streambed/log"
)

// nodeID is this broker's. It leads every partition and coordinates every group.
const nodeID = 1

// Config is what kafka.Options resolve to: checked, with defaults, and with the address split.
type Config struct {
	AutoCreate bool
	Defaults   log.Config
	// Host and Port are what is advertised, unless Host is empty.
	Host  string
	Port  int32
	TLS   *tls.Config
	Users map[string]string
	// SessionTimeout is that of the consumer group protocol. Zero means the default.
	SessionTimeout time.Duration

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
	// decoding is a semaphore with a slot for each core. It bounds how many requests are decompressed at once.
	decoding chan struct{}
	// recoding is the same for the stored batches that fetches encode again.
	recoding chan struct{}
	// readingAhead is held by the one fetch that reads ahead. Several would compete for the cache and the cores.
	readingAhead sync.Mutex
	expiryScan   expiryScan
}

func newServer(ctx context.Context, db *engine.DB, config Config) (s *server, err error) {
	s = &server{
		Config: config, db: db, apis: newAPIs(), budget: newBudget(config.MaxBufferedBytes),
		groups: coordinator.New(db), decoding: make(chan struct{}, runtime.GOMAXPROCS(0)),
		recoding: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	s.groups.Session = cmp.Or(config.SessionTimeout, s.groups.Session)
	s.accounts, err = newAccounts(config.Users)
	if err != nil {
		return nil, err
	}
	s.clusterID, err = db.ClusterID(ctx)
	return s, err
}

// Serve is kafka.Serve. It returns the cause of ctx's end, or why it cannot go on.
func Serve(ctx context.Context, db *engine.DB, listener net.Listener, config Config) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s, err := newServer(ctx, db, config)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer s.groups.Close()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var conns errgroup.Group
	conns.SetLimit(s.MaxConnections)
	stop(s.accept(ctx, listener, &conns))
	_ = conns.Wait() // Each connection logs its own error.
	return context.Cause(ctx)
}

func (s *server) accept(ctx context.Context, listener net.Listener, conns *errgroup.Group) error {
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
		accepted := conns.TryGo(func() error {
			s.serveConn(ctx, socket)
			return nil
		})
		if !accepted {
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
