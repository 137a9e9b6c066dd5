package transaction

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A Description is the durable state of a transactional id.
type Description struct {
	ID       string
	Producer Producer
	State    State
	Timeout  time.Duration
	// Began is when its latest transaction did, in Unix milliseconds, or -1 if it is Empty.
	Began int64
	// Partitions are those of its ongoing transaction, in order. List leaves them out.
	Partitions []Partition
}

func (c *Coordinator) describe(id string, s status) Description {
	d := Description{ID: id, Producer: s.Producer, State: s.State, Timeout: s.timeout(), Began: -1}
	if s.State != Empty && s.Began.Commit != 0 {
		d.Began = c.timeOf(s.Began)
	}
	return d
}

// List visits every id, in order, until visit returns an error.
func (c *Coordinator) List(ctx context.Context, visit func(Description) error) error {
	snapshot, err := c.store.DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return store.ScanPrefix(snapshot, statusPrefix(), func(key, value []byte) error {
		id := string(key[prefixLen:])
		s, err := decodeStatus(id, value)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		return visit(c.describe(id, s))
	})
}

// Describe describes one id, if it is known.
func (c *Coordinator) Describe(ctx context.Context, id string) (d Description, found bool, _ error) {
	snapshot, err := c.store.DurableSnapshot(ctx)
	if err != nil {
		return d, false, err
	}
	defer snapshot.Close()
	s, found, err := loadStatus(snapshot, id)
	if !found {
		return d, false, err
	}
	d = c.describe(id, s)
	if s.State != Ongoing {
		return d, true, nil
	}
	open, err := loadOpen(snapshot, openKey(s.Began.Commit))
	if err != nil || len(open) == 0 {
		return d, true, err
	}
	topics := c.topicsOf(maps.Keys(open[0].partitions))
	for e := range open[0].partitions {
		if topic := topics[e.topic]; topic != nil {
			d.Partitions = append(d.Partitions, Partition{topic, e.partition})
		}
	}
	slices.SortFunc(d.Partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic.Name(), b.Topic.Name()), cmp.Compare(a.Index, b.Index))
	})
	return d, true, nil
}

// topicsOf returns the topics of some entries by their ids, without those that have been deleted.
func (c *Coordinator) topicsOf(entries iter.Seq[entry]) map[uint64]*topiclog.Topic {
	topics := map[uint64]*topiclog.Topic{}
	for e := range entries {
		topics[e.topic] = nil
	}
	for _, t := range c.log.TopicsByID(maps.Keys(topics)) {
		if t.Err() == nil {
			topics[t.ID()] = t
		}
	}
	return topics
}

// An OpenTransaction is one that others may be waiting for. After a restart, one that is being aborted
// has NoProducer and no timeout, and counts as begun with its first record.
type OpenTransaction struct {
	log.KafkaTransaction
	Producer Producer
	// Written has the partitions in which it has records.
	Written []topiclog.OpenPartition
}

// OpenTransactions returns the open transactions, oldest first.
func (c *Coordinator) OpenTransactions() (open []OpenTransaction) {
	written := map[uint64][]topiclog.OpenPartition{}
	for _, t := range c.log.OpenTransactions() {
		written[t.ID] = t.Partitions
	}
	visible := c.store.Visible()
	now, _ := c.tracker.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(c.mu.open)) {
		t := c.mu.open[number]
		if number <= visible && (!t.aborted || len(written[number]) > 0) {
			open = append(open, OpenTransaction{c.summarise(t, written[number], now), t.status.Producer, written[number]})
		}
	}
	return open
}

// summarise is called under mu.
func (c *Coordinator) summarise(t *transaction, written []topiclog.OpenPartition, now int64) log.KafkaTransaction {
	began := now
	if t.status.Producer != NoProducer {
		began = c.timeOf(t.status.Began)
	}
	var topics []string
	for _, p := range written {
		topics = append(topics, p.Topic.Name())
		began = min(began, c.timeOf(moment{p.Commit, p.Arrival}))
	}
	slices.Sort(topics)
	return log.KafkaTransaction{
		ID: t.id, Began: clock.Time(began), Age: time.Duration(max(now-began, 0)) * time.Millisecond, Timeout: t.status.timeout(),
		Topics: slices.Compact(topics), Groups: slices.Sorted(maps.Keys(t.groups)), Aborting: t.aborted,
	}
}

// Stats is OpenTransactions for users.
func (c *Coordinator) Stats() (open []log.KafkaTransaction) {
	for _, t := range c.OpenTransactions() {
		open = append(open, t.KafkaTransaction)
	}
	return open
}
