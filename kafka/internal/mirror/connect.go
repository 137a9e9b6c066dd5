package mirror

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/streambed/streambed/internal/ground/errs"
)

// reach returns a session's first client, and the layout of the named topics. If none of the
// brokers that the user gave answers, it tries the others that the cluster was last seen to have.
func (m *Mirror) reach(ctx context.Context, names []string) (*kgo.Client, layout, error) {
	m.seeds = nil
	client, l, err := m.greet(ctx, names)
	if _, down := errors.AsType[outage](err); down && l.brokers == nil && len(m.seen.brokers) > 1 {
		m.seeds = m.seen.brokers
		other, otherLayout, otherErr := m.greet(ctx, names)
		if otherLayout.brokers != nil && otherLayout.cluster == m.seen.cluster {
			client, l, err = other, otherLayout, otherErr
		} else if other != nil { // another cluster has one of the addresses now
			other.Close()
		}
	}
	if l.brokers != nil {
		m.seen = l
		m.answered = true
	}
	return client, l, err
}

// greet returns no client with an error.
func (m *Mirror) greet(ctx context.Context, names []string) (*kgo.Client, layout, error) {
	client, err := m.connect()
	if err != nil {
		return nil, layout{}, err
	}
	l, err := m.fetchLayout(ctx, client, names)
	if err != nil {
		client.Close()
		return nil, l, err
	}
	return client, l, nil
}

func (m *Mirror) connect(more ...kgo.Opt) (*kgo.Client, error) {
	opts := slices.Concat(m.Client, more, []kgo.Opt{
		kgo.ClientID("streambed-mirror"), kgo.DisableClientMetrics(),
		// Later versions change the steps of a transaction, which Push takes itself.
		kgo.MaxVersions(kversion.V3_7_0()),
		// The client must not retry through an outage: the source may be another afterwards,
		// which only a new session checks. So Run does its own backoff.
		kgo.RetryTimeout(2 * time.Second), kgo.RequestRetries(3),
	})
	if m.seeds != nil {
		opts = append(opts, kgo.SeedBrokers(m.seeds...))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, errs.New(errs.Invalid, "cannot connect a mirror: %w", err)
	}
	return client, nil
}
