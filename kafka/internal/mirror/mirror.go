// Package mirror copies topics between a database and a cluster.
//
// Work goes in sessions. A session has a client of its own, finds out from what is
// stored on both sides where to go on, checks that the two agree, and then copies. Any
// error ends it, and the next session makes the same checks again. So recovering from a
// failure takes the same steps as starting.
package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

const (
	statusInterval = time.Second
	// stepTimeout bounds a transaction, or a round of requests.
	stepTimeout = 45 * time.Second

	minBackoff, maxBackoff = 50 * time.Millisecond, 5 * time.Second
	// A mirror with Once gives up when so many sessions in a row have failed. While the cluster
	// still answers it may be replacing a broker, which gets about a minute.
	onceAttempts, onceAttemptsIfAnswered = 6, 18
)

// A Mirror is one call of kafka.Pull or kafka.Push.
type Mirror struct {
	DB     *engine.DB
	Client []kgo.Opt
	Topics []string // in order; nil for all
	Once   bool
	Report func(lag map[string]int64, outage error)

	reported map[string]int64           // the latest lag
	failures int                        // of sessions, since one last worked
	copies   map[string]*topiclog.Topic // the topics that any session of a pull has seen as mirrors
	seen     layout                     // as the cluster last gave it at the start of a session
	seeds    []string                   // the brokers that the session starts from, if not the user's
	answered bool                       // the cluster has answered the session
}

// A Session copies until it cannot go on. It returns nil only if the mirror is Once.
type Session func(ctx context.Context, m *Mirror) error

// errChanged ends a session whose topics or partitions may no longer be those that it checked.
var errChanged = errors.New("the topics have changed")

// changedIfDeleted keeps the deletion of one topic here from ending the mirror of the others.
func changedIfDeleted(err error, topics []*topiclog.Topic) error {
	if errors.Is(err, errs.NotFound) && slices.ContainsFunc(topics, func(t *topiclog.Topic) bool { return t.Err() != nil }) {
		return errChanged
	}
	return err
}

// Run runs one session after another.
func (m *Mirror) Run(ctx context.Context, session Session) error {
	for {
		m.answered = false
		err := session(ctx, m)
		down, temporary := errors.AsType[outage](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && errors.Is(context.Cause(ctx), errs.Closed):
			return errs.DatabaseClosed
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errChanged):
			continue
		case !temporary || m.givesUp(err):
			return err
		}
		m.DB.Logger().Warn("a mirror waits out an outage", "error", down)
		m.Report(m.reported, down)
		select {
		case <-time.After(min(minBackoff<<min(m.failures, 10), maxBackoff)):
		case <-ctx.Done():
		}
		m.failures++
	}
}

// givesUp reports whether an outage that has ended a session also ends the mirror.
func (m *Mirror) givesUp(err error) bool {
	attempts := onceAttempts
	if m.answered && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		attempts = onceAttemptsIfAnswered
	}
	return m.Once && m.failures+1 >= attempts
}

// reportLag reports the lag of a session that is under way.
func (m *Mirror) reportLag(lag map[string]int64) {
	m.reported = lag
	m.Report(lag, nil)
}

// covers reports whether the mirror is of the topic with this name.
func (m *Mirror) covers(topic string) bool {
	if len(m.Topics) == 0 {
		return !strings.HasPrefix(topic, "__")
	}
	return slices.Contains(m.Topics, topic)
}

// An outage is a failure of the cluster, or of the way there, that may pass.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// permanentErrors are the cluster's answers that another attempt would only get again.
var permanentErrors = []error{
	kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState, kerr.UnsupportedVersion,
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.TransactionalIDAuthorizationFailed, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord,
	kerr.InvalidTimestamp, kerr.InvalidConfig, kerr.InvalidTopicException, kerr.InvalidPartitions, kerr.PolicyViolation,
	kerr.InvalidTransactionTimeout,
}

// needs names the permission that a request takes, if that is why it failed.
func needs(err error, permission string) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.GroupAuthorizationFailed) ||
		errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return fmt.Errorf("the user needs the permission %s: %w", permission, err)
	}
	return err
}

// clusterError describes the failure, if any, of something that was asked of the cluster.
func clusterError(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("streambed: mirror: %s: %w", fmt.Sprintf(format, args...), err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || slices.ContainsFunc(permanentErrors, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	return outage{err}
}
