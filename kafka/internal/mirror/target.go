package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/settings"
)

// newTopicTimeout is how long a new topic may take to show, before that counts as an outage.
const newTopicTimeout = 5 * time.Second

// names returns those of the topics that are pushed. The cluster's others do not matter.
func (p *push) names() []string {
	names := make([]string, len(p.topics))
	for i, t := range p.topics {
		names[i] = t.Name()
	}
	return names
}

// checkTarget finds out whether the cluster can be pushed to.
func (p *push) checkTarget(ctx context.Context, ownID string) error {
	if p.target.cluster == ownID {
		return errs.New(errs.Conflict, "the cluster is this very database, or a backup of it; push to another")
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, p.client)
	if err != nil {
		return clusterError(err, "reaching the cluster")
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == kmsg.EndTxn.Int16() }) {
		return errs.New(errs.Invalid, "the cluster has no transactions, which a push needs; upgrade it, or turn them on")
	}
	return nil
}

// prepareTarget creates the topics that the cluster lacks, and learns their limits.
func (p *push) prepareTarget(ctx context.Context) error {
	for _, t := range p.topics {
		if err := p.checkSameTopics(ctx, t); err != nil {
			return err
		}
	}
	for _, t := range p.topics {
		if _, ok := p.target.topic(t.Name()); !ok {
			if err := p.create(ctx, t); err != nil {
				return err
			}
		}
	}
	giveUp := time.After(newTopicTimeout)
	for {
		err := p.readLimits(ctx)
		if !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.LeaderNotAvailable) {
			return err
		}
		select {
		case <-time.After(minBackoff):
		case <-giveUp:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *push) readLimits(ctx context.Context) error {
	now, err := p.fetchLayout(ctx, p.client, p.names())
	if err != nil {
		return err
	}
	p.limits = map[string]limits{}
	for _, t := range p.topics {
		there, ok := now.topic(t.Name())
		switch before, existed := p.target.topic(t.Name()); {
		case existed && before.id != there.id:
			return errChanged
		case !ok:
			return clusterError(kerr.UnknownTopicOrPartition, "waiting for the new topic %s", t.Name())
		case len(there.leaders) < t.Partitions():
			return errs.New(errs.Invalid, "topic %s has %d partitions here, and %d in the cluster; add them there",
				t.Name(), t.Partitions(), len(there.leaders))
		}
		configs, err := configsOf(ctx, p.admin, t.Name())
		if err != nil {
			return err
		}
		if configs[settings.IndexKeys] == "true" {
			return errs.New(errs.Invalid, "topic %s has IndexKeys in the cluster, and so takes no transactions; pull it from there instead", t.Name())
		}
		p.limits[t.Name()] = limitsOf(configs)
	}
	p.target = now
	return nil
}

// create gives a new topic the settings that decide what it takes and keeps. Kafka's
// defaults are to delete after a week, and to refuse a time that is an hour ahead.
func (p *push) create(ctx context.Context, t *topiclog.Topic) error {
	all := settings.Describe(t.Config())
	configs := map[string]*string{
		maxMessageBytes: new(strconv.Itoa(t.Config().MaxRecordBytes + framingBytes)),
		maxTimeAhead:    new(strconv.FormatInt(math.MaxInt64, 10)),
		timestampType:   new("CreateTime"),
	}
	for _, name := range []string{cleanupPolicy, "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms"} {
		configs[name] = new(all[name])
	}
	if t.Config().RetainTombstonesFor < 0 {
		configs["delete.retention.ms"] = new(strconv.FormatInt(1<<60, 10)) // Kafka has no "for ever" here
	}
	err := createWith(ctx, p.admin.CreateTopics, t, configs)
	if errors.Is(err, kerr.InvalidConfig) { // before Kafka 3.6 there is no such limit
		delete(configs, maxTimeAhead)
		err = createWith(ctx, p.admin.CreateTopics, t, configs)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return clusterError(needs(err, "Create on topic "+t.Name()), "creating topic %s", t.Name())
}

// A creation is kadm's CreateTopics, or its dry run.
type creation func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

func createWith(ctx context.Context, create creation, t *topiclog.Topic, configs map[string]*string) error {
	const defaultReplicas = -1
	created, err := create(ctx, int32(t.Partitions()), defaultReplicas, configs, t.Name())
	if answer := created[t.Name()]; answer.Err != nil && answer.ErrMessage != "" {
		return fmt.Errorf("%w (%s)", answer.Err, answer.ErrMessage)
	}
	return cmp.Or(err, created.Error())
}
