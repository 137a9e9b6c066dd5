package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A pull is one session of pulling. A copy's end is the source's next offset, so no
// separate progress is stored.
type pull struct {
	*Mirror
	client    *kgo.Client
	admin     *kadm.Client
	layout    layout
	topics    []*topiclog.Topic
	described []string // the topics whose configs may be read
	followers []*follower
}

// A follower copies one partition.
type follower struct {
	topic     *topiclog.Topic
	source    remoteTopic
	partition int32

	// last is the copy's last record, until the source has shown that it has the same.
	last       *log.Record
	next       int64 // the offset to fetch
	start      int64 // where the source started when the session began
	endAtStart int64 // where it ended then

	history history
	checked bool // the source has confirmed the history in this session

	deletionState deletionState
	isNewCopy     bool // the topic's copy begins with the next answer
	// tombstoneRetention is how long the source keeps a tombstone. Negative means for ever.
	tombstoneRetention time.Duration

	end, sourceEnd atomic.Int64
}

// Pull is the Session of kafka.Pull.
func Pull(ctx context.Context, m *Mirror) error {
	if m.copies == nil {
		m.copies = map[string]*topiclog.Topic{}
		for _, t := range m.DB.Log().Topics() {
			if m.covers(t.Name()) && t.Source() != "" {
				m.copies[t.Name()] = t
			}
		}
	}
	p := &pull{Mirror: m}
	err := p.run(ctx)
	return changedIfDeleted(err, p.topics)
}

func (p *pull) run(ctx context.Context) (err error) {
	if err := p.checkNotPromoted(); err != nil {
		return err
	}
	p.client, p.layout, err = p.reach(ctx, p.Topics)
	if err != nil {
		return err
	}
	defer p.client.Close()
	p.admin = kadm.NewClient(p.client)
	if err := p.prepare(ctx); err != nil {
		return err
	}

	byLeader := map[int32][]*follower{}
	for _, f := range p.followers {
		leader := f.source.leaders[f.partition]
		byLeader[leader] = append(byLeader[leader], f)
	}
	work, groupCtx := errgroup.WithContext(ctx)
	var fetching atomic.Int64
	fetched := make(chan struct{})
	fetching.Store(int64(len(byLeader)))
	if p.Once && len(byLeader) == 0 {
		close(fetched)
	}
	for leader, followers := range byLeader {
		work.Go(func() error {
			err := p.follow(groupCtx, leader, followers)
			if err == nil && fetching.Add(-1) == 0 {
				close(fetched)
			}
			return err
		})
	}
	work.Go(func() error { return p.watch(groupCtx, fetched) })
	return work.Wait()
}

// watch copies the settings and the groups' offsets and reports the lag, once in each interval.
// It does so a last time when fetched is closed.
func (p *pull) watch(ctx context.Context, fetched <-chan struct{}) error {
	ticks := time.Tick(statusInterval)
	for last := false; !last; {
		select {
		case <-ticks:
		case <-fetched:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := p.refresh(ctx, last); err != nil {
			return err
		}
		lag := map[string]int64{}
		for _, f := range p.followers {
			lag[f.topic.Name()] += max(f.sourceEnd.Load()-f.end.Load(), 0)
		}
		p.failures = 0
		p.reportLag(lag)
	}
	return nil
}

// refresh also ends the session if the topics have changed, here or at the source.
func (p *pull) refresh(ctx context.Context, last bool) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := p.checkNotPromoted(); err != nil {
		return err
	}
	if err := p.followConfigs(ctx); err != nil {
		return err
	}
	groups, err := p.sourceGroups(ctx)
	if err != nil {
		return err
	}
	// Offsets go by a topic's name, so they count only if it is still the same topic afterwards.
	now, err := p.fetchLayout(ctx, p.client, p.Topics)
	if err != nil {
		return err
	}
	if !now.has(p.layout) {
		return errChanged
	}
	for name, offsets := range groups {
		if err := p.moveGroup(ctx, name, p.changedOffsets(name, offsets)); err != nil {
			return err
		}
	}
	if !last && (!now.equal(p.layout) || slices.ContainsFunc(p.topics, func(t *topiclog.Topic) bool { return t.Err() != nil })) {
		return errChanged
	}
	return nil
}

// checkNotPromoted checks the copies of earlier sessions too. A promotion mostly comes during
// an outage, and a promoted topic that is empty looks like one that is waiting to be pulled into.
func (p *pull) checkNotPromoted() error { return nonePromoted(maps.Values(p.copies)) }

func nonePromoted(topics iter.Seq[*topiclog.Topic]) error {
	for t := range topics {
		if t.Source() == "" && t.Err() == nil {
			return errs.New(errs.Conflict, "topic %s was promoted, and mirrors nothing any more", t.Name())
		}
	}
	return nil
}

func (p *pull) prepare(ctx context.Context) error {
	for _, name := range p.Topics {
		if _, ok := p.layout.topic(name); !ok { // a broker that is starting may not know it yet
			return clusterError(kerr.UnknownTopicOrPartition, "the source has no topic %s", name)
		}
	}
	// Only a topic that was written to can refuse its source. Those go first, so that a
	// refusal comes before any other topic has become a mirror.
	var written, empty []remoteTopic
	for _, source := range p.layout.topics {
		t, err := p.DB.Log().Topic(source.name)
		if err == nil && t.WasWritten() {
			written = append(written, source)
		} else {
			empty = append(empty, source)
		}
	}
	for _, source := range slices.Concat(written, empty) {
		if err := p.add(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

func (p *pull) add(ctx context.Context, source remoteTopic) error {
	if t, err := p.DB.Log().Topic(source.name); err == nil && t.UID() == source.id {
		return errs.New(errs.Conflict, "the source's topic %s is this very one, or a backup of it; pull into a new database", source.name)
	}
	d, known, err := p.describe(ctx, source)
	if err != nil {
		return err
	}
	starts, startErr := offsetsOf(ctx, source, p.admin.ListStartOffsets)
	ends, endErr := offsetsOf(ctx, source, p.admin.ListCommittedOffsets)
	if err := cmp.Or(startErr, endErr, p.checkNotPromoted()); err != nil {
		return err
	}
	t, err := p.DB.Log().Mirror(ctx, d, p.layout.identity(source))
	if err != nil {
		return err
	}
	p.topics = append(p.topics, t)
	p.copies[t.Name()] = t
	if known {
		p.described = append(p.described, source.name)
		if err := t.KeepAsMuchAs(ctx, d.Config); err != nil {
			return err
		}
	}
	empty := !t.HasRecords()
	for i := range source.leaders {
		f := &follower{topic: t, source: source, partition: int32(i), start: starts[i], endAtStart: ends[i], tombstoneRetention: -1}
		if d.Config.Compact || !known { // Its default is Kafka's too.
			f.tombstoneRetention = d.Config.WithDefaults().RetainTombstonesFor
		}
		if err := p.findStart(ctx, f); err != nil {
			return err
		}
		if err := cmp.Or(p.loadDeletionState(f, empty), p.loadHistory(f)); err != nil {
			return err
		}
		p.followers = append(p.followers, f)
	}
	return nil
}

// findStart decides where f goes on.
func (p *pull) findStart(ctx context.Context, f *follower) error {
	t := f.topic
	start := f.start
	partition := int(f.partition)
	bounds, err := t.Bounds(partition)
	if err == nil && bounds.End == 0 && start > 0 {
		bounds.End = start
		err = p.startAt(ctx, t, partition, start)
	}
	switch {
	case err != nil:
		return err
	case f.endAtStart < bounds.End:
		return f.diverged("it ends at offset %d, and its mirror at %d", f.endAtStart, bounds.End)
	}
	f.next = bounds.End
	f.end.Store(bounds.End)
	f.sourceEnd.Store(f.endAtStart)

	last, err := t.LastOffset(partition)
	if err != nil || last < start {
		return err
	}
	f.last, err = recordAt(t, partition, last)
	if f.last != nil {
		f.next = last
	}
	return err
}

func (p *pull) startAt(ctx context.Context, t *topiclog.Topic, partition int, start int64) error {
	skip, err := t.NewCopy(partition, 0)
	if err != nil {
		return err
	}
	skip.SkipTo(start)
	if err := p.DB.Store().Commit(ctx, skip); err != nil {
		return err
	}
	return p.DB.Cleaner().Trim(ctx, t, map[int]int64{partition: start})
}

// recordAt returns nil if the record is gone.
func recordAt(t *topiclog.Topic, partition int, offset int64) (*log.Record, error) {
	reader, err := t.NewReader(partition, offset)
	if err != nil {
		return nil, err
	}
	record, err := reader.Peek(offset + 1) // It stays valid, since the reader is not used again.
	if errors.Is(err, errs.Trimmed) {
		return nil, nil
	}
	return record, err
}

func (f *follower) diverged(format string, args ...any) error {
	return errs.New(errs.Conflict, "%s/%d has diverged at the source, which may have been restored from a backup: %s; "+
		"promote this copy, or delete it to mirror afresh", f.topic.Name(), f.partition, fmt.Sprintf(format, args...))
}
