package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/internal/mirror"
	"github.com/streambed/streambed/log"
)

// A Cluster is how to reach a Kafka cluster, or a database that [Serve] serves.
type Cluster struct {
	// Brokers has the host:port of one or more.
	Brokers []string
	// TLS, if set, is used for every connection.
	TLS *tls.Config
	// User and Password, if set, log in by SASL.
	User, Password string
	// Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Empty means the last.
	Mechanism string
}

// MirrorOptions configure [Pull] and [Push].
type MirrorOptions struct {
	// Topics names those to mirror. None means all, also those that are created later,
	// except for Kafka's own, whose names begin with two underscores.
	Topics []string
	// Once returns as soon as all that there was at the start is mirrored, and gives up
	// on an outage after a few attempts, or about a minute if some broker answers.
	Once bool
	// OnStatus, if set, is called about once a second, and after each failed attempt to
	// connect. Calls do not overlap.
	OnStatus func(MirrorStatus)
}

// A MirrorStatus says how far behind a mirror is.
type MirrorStatus struct {
	// Lag has, by topic, how many offsets are yet to be mirrored, as last seen.
	Lag map[string]int64
	// Err is the outage that the mirror is waiting out, or nil.
	Err error
}

// Pull copies topics from a cluster into db, and keeps them up to date until ctx ends,
// when it returns ctx's error. Records keep their partitions, offsets, times and headers,
// and each committed one is copied exactly once, whatever crashes. Consumer groups' offsets
// follow them, but never an application's. The copies refuse other writes until [Promote].
// opts may be nil.
//
// A copy starts with its source's settings, and follows those changes that keep more.
//
// Pull waits out an outage. It fails with [streambed.ErrConflict] if a topic of db is
// no copy of the source's, because that was recreated or has diverged, or because it
// was promoted; and with [streambed.ErrTrimmed] if the source has removed records, or
// tombstones of keys that the copy may have, before they were copied.
func Pull(ctx context.Context, db *streambed.DB, from Cluster, opts *MirrorOptions) error {
	return runMirror(ctx, db, from, opts, mirror.Pull)
}

// Push copies topics of db into the same partitions of a Kafka cluster, and keeps them
// up to date until ctx ends, when it returns ctx's error. Consumers there that read only
// what is committed see each record exactly once, at an offset that the cluster chooses.
// It pushes in the order of the commits, and creates the topics that are missing. opts may be nil.
//
// Compaction waits for a push, also while it is stopped, until its group is deleted.
//
// Push waits out an outage. It fails with [streambed.ErrConflict] if a topic is no longer
// the one that was being pushed, here or there; with [streambed.ErrTrimmed] if records
// were removed before they were pushed; with [streambed.ErrInvalid] at a record that the
// cluster cannot take; and with [streambed.ErrInUse] if db is already being pushed there.
func Push(ctx context.Context, db *streambed.DB, to Cluster, opts *MirrorOptions) error {
	return runMirror(ctx, db, to, opts, mirror.Push)
}

// Promote makes ordinary topics of those that [Pull] made, for good: the named ones, or
// else all. Their consumers carry on from the groups' offsets. After an error, call it again.
func Promote(ctx context.Context, db *streambed.DB, topics ...string) error {
	e := access.Engine(db)
	if err := e.Err(); err != nil {
		return err
	}
	for _, name := range topics {
		if _, err := e.Log().Topic(name); err != nil {
			return err
		}
	}
	for _, t := range e.Log().Topics() {
		if t.Source() != "" && (len(topics) == 0 || slices.Contains(topics, t.Name())) {
			if err := t.Promote(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func runMirror(ctx context.Context, db *streambed.DB, cluster Cluster, opts *MirrorOptions, session mirror.Session) (err error) {
	opts = cmp.Or(opts, &MirrorOptions{})
	m := &mirror.Mirror{DB: access.Engine(db), Topics: slices.Compact(slices.Sorted(slices.Values(opts.Topics))), Once: opts.Once}
	if err := m.DB.Err(); err != nil {
		return err
	}
	for _, name := range m.Topics {
		if err := topiclog.Validate(name, log.Config{}); err != nil {
			return err
		}
	}
	m.Client, err = cluster.clientOptions()
	if err != nil {
		return err
	}
	m.Report = func(map[string]int64, error) {}
	if opts.OnStatus != nil {
		m.Report = func(lag map[string]int64, err error) { opts.OnStatus(MirrorStatus{Lag: lag, Err: err}) }
	}
	return whileOpen(ctx, m.DB, func(ctx context.Context) error { return m.Run(ctx, session) })
}

func (c Cluster) clientOptions() ([]kgo.Opt, error) {
	for _, broker := range c.Brokers { // or a mistake would be waited out as an outage
		_, port, _ := net.SplitHostPort(broker)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errs.New(errs.Invalid, "%q is no address of a broker; use host:port", broker)
		}
	}
	opts := []kgo.Opt{kgo.SeedBrokers(c.Brokers...)}
	if c.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(c.TLS))
	}
	login := scram.Auth{User: c.User, Pass: c.Password}
	switch {
	case len(c.Brokers) == 0:
		return nil, errs.New(errs.Invalid, "a mirror needs the host:port of a broker")
	case c.User == "" && c.Password == "" && c.Mechanism == "":
		return opts, nil
	case c.User == "" || c.Password == "":
		return nil, errs.New(errs.Invalid, "logging in to a cluster takes both a user and a password")
	case c.Mechanism == "PLAIN":
		return append(opts, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password}.AsMechanism())), nil
	case c.Mechanism == "SCRAM-SHA-256":
		return append(opts, kgo.SASL(login.AsSha256Mechanism())), nil
	case c.Mechanism == "SCRAM-SHA-512" || c.Mechanism == "":
		return append(opts, kgo.SASL(login.AsSha512Mechanism())), nil
	}
	return nil, errs.New(errs.Invalid, "%q is no SASL mechanism; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", c.Mechanism)
}
