package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"strconv"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/internal/broker"
	"github.com/streambed/streambed/kafka/internal/coordinator"
)

// Options configure [Serve]. The zero value suits a listener on loopback.
type Options struct {
	// AutoCreateTopics creates a topic when a client that allows it first asks for it.
	AutoCreateTopics bool
	// TopicDefaults are the settings of the topics that clients create, wherever they
	// give none.
	TopicDefaults streambed.TopicConfig
	// Advertise is the host:port that clients are told to use after their first
	// request. Empty means the address that each one reached, which is right unless a
	// proxy or a port mapping lies between.
	Advertise string
	// SessionTimeout is how long a member with group.protocol=consumer may be silent before
	// its partitions go to others. Classic members choose their own. Zero means 45 s.
	SessionTimeout time.Duration

	// TLS, if set, is required of every connection.
	TLS *tls.Config
	// Users maps names to passwords. If there are any, a client must log in by SASL:
	// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Every user may do everything.
	Users map[string]string
	// Insecure allows an address other than loopback without both TLS and a proof of
	// who the client is: Users, or certificates that TLS requires and verifies.
	Insecure bool

	// MaxConnections bounds the open connections. One more is closed at once. Zero
	// means 10,000, or half of the files that the process may open if that is less.
	MaxConnections int
	// MaxRequestBytes bounds one request. Zero means 64 MiB.
	MaxRequestBytes int
	// MaxBufferedBytes bounds the large requests and the fetched records that all
	// connections hold together. Zero means 256 MiB.
	MaxBufferedBytes int
}

// Serve answers Kafka clients on listener, until ctx ends and it returns nil, or until
// db is closed and it returns [streambed.ErrClosed]. It always closes the listener, and
// has ended every connection when it returns. opts may be nil.
//
// Why a connection was dropped goes to the database's logger.
func Serve(ctx context.Context, db *streambed.DB, listener net.Listener, opts *Options) error {
	if listener == nil {
		return errs.New(errs.Invalid, "kafka.Serve needs a listener; get one from net.Listen")
	}
	defer listener.Close() //nolint:errcheck // it may be closed already
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return err
	}
	config, err := cmp.Or(opts, &Options{}).resolve(listener.Addr())
	if err != nil {
		return err
	}
	err = whileOpen(ctx, e, func(ctx context.Context) error { return broker.Serve(ctx, e, listener, config) })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// whileOpen calls run with a context that also ends when db begins to close, with
// errs.DatabaseClosed as its cause. Closing then waits for run to return.
func whileOpen(ctx context.Context, db *engine.DB, run func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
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
	return run(ctx)
}

// defaultMaxConnections is enough for thousands of clients, of which each takes about three.
// It leaves descriptors for the database, which cannot go on without them.
func defaultMaxConnections() int { return int(min(10_000, max(maxOpenFiles()/2, 1))) }

func (o *Options) resolve(listening net.Addr) (c broker.Config, err error) {
	c = broker.Config{
		AutoCreate: o.AutoCreateTopics, Defaults: o.TopicDefaults, TLS: o.TLS, Users: o.Users, SessionTimeout: o.SessionTimeout,
		MaxConnections:   cmp.Or(o.MaxConnections, defaultMaxConnections()),
		MaxRequestBytes:  cmp.Or(o.MaxRequestBytes, 64<<20),
		MaxBufferedBytes: cmp.Or(o.MaxBufferedBytes, 256<<20),
	}
	tcp, isTCP := listening.(*net.TCPAddr)
	identifies := len(o.Users) > 0 || o.TLS != nil && o.TLS.ClientAuth == tls.RequireAndVerifyClientCert
	switch {
	case min(o.MaxConnections, o.MaxRequestBytes, o.MaxBufferedBytes) < 0:
		return c, errs.New(errs.Invalid, "a limit in kafka.Options is negative; use zero for its default")
	case o.SessionTimeout != 0 && (o.SessionTimeout < coordinator.MinSession || o.SessionTimeout > coordinator.MaxSession):
		return c, errs.New(errs.Invalid, "%v is no session timeout for Kafka clients; use %v to %v",
			o.SessionTimeout, coordinator.MinSession, coordinator.MaxSession)
	case o.TLS != nil && len(o.TLS.Certificates) == 0 && o.TLS.GetCertificate == nil && o.TLS.GetConfigForClient == nil:
		return c, errs.New(errs.Invalid, "kafka.Options.TLS has no certificate; set its Certificates")
	case isTCP && !tcp.IP.IsLoopback() && !o.Insecure && (o.TLS == nil || !identifies):
		return c, errs.New(errs.Invalid,
			"anyone who reaches %s could read, write and delete every topic; listen on loopback, or set TLS and Users, or set Insecure",
			listening)
	case o.Advertise != "" || !isTCP:
		host, portText, err := net.SplitHostPort(o.Advertise)
		port, portErr := strconv.ParseUint(portText, 10, 16)
		if err != nil || portErr != nil || host == "" || port == 0 {
			return c, errs.New(errs.Invalid, "%q is no address to advertise; give the host:port by which clients reach %s",
				o.Advertise, listening)
		}
		c.Host = host
		c.Port = int32(port)
	}
	return c, topiclog.Validate("default", c.Defaults)
}
