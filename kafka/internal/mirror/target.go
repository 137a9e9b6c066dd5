package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/errs"
	"github.com/streambed/streambed/internal/group"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

const (
	maxMessageBytes = "max.message.bytes"
	// framingBytes is room for what a batch adds to its one largest record.
	framingBytes = 256 << 10
)

// A target is the cluster that is pushed to.
type target struct {
	layout
	batchBytes map[string]int32 // the most that each topic takes
}

// prepareTarget sees to it that the cluster has a place for every partition.
func (p *push) prepareTarget(ctx context.Context) (t target, _ error) {
	client, err := p.connect()
	if err != nil {
		return t, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if t.layout, err = p.survey(ctx, client); err != nil {
		return t, err
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	if err != nil {
		return t, remote(err, "reaching the cluster")
	}
	transacts := false
	for _, api := range versions.ApiKeys {
		transacts = transacts || api.ApiKey == kmsg.EndTxn.Int16()
	}
	if !transacts {
		return t, errs.New(errs.Invalid, "the cluster has no transactions, which a push needs; if it is a Streambed, pull from there instead")
	}

	t.batchBytes = map[string]int32{}
	for _, topic := range p.topics {
		if err := create(ctx, admin, topic, t.layout); err != nil {
			return t, err
		}
	}
	if t.layout, err = p.survey(ctx, client); err != nil {
		return t, err
	}
	for _, topic := range p.topics {
		if _, ok := t.topic(topic.Name()); !ok {
			return t, remote(kerr.UnknownTopicOrPartition, "waiting for the new topic %s", topic.Name())
		}
		configs, err := configsOf(ctx, admin, topic.Name())
		if err != nil {
			return t, err
		}
		limit, _ := strconv.ParseInt(configs[maxMessageBytes], 10, 32) // without one, Kafka's default
		t.batchBytes[topic.Name()] = int32(min(max(cmp.Or(limit, 1<<20), 512), log.LargestMaxRecordBytes+framingBytes))
	}
	return t, nil
}

// create gives a new topic the settings that decide what it keeps, since Kafka's default
// is to delete after a week.
func create(ctx context.Context, admin *kadm.Client, t *log.Topic, cluster layout) error {
	if there, ok := cluster.topic(t.Name()); ok {
		if len(there.leaders) < t.Partitions() {
			return errs.New(errs.Invalid, "topic %s has %d partitions here, and %d in the cluster; add them there",
				t.Name(), t.Partitions(), len(there.leaders))
		}
		return nil
	}
	all := settings.Describe(t.Config())
	configs := map[string]*string{maxMessageBytes: new(strconv.Itoa(t.Config().MaxRecordBytes + framingBytes))}
	for _, name := range []string{"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms"} {
		configs[name] = new(all[name])
	}
	if t.Config().RetainTombstonesFor < 0 {
		configs["delete.retention.ms"] = new(strconv.FormatInt(1<<60, 10)) // Kafka has no "for ever" here
	}
	const defaultReplicas = -1
	_, err := admin.CreateTopic(ctx, int32(t.Partitions()), defaultReplicas, configs, t.Name())
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return remote(err, "creating topic %s", t.Name())
}

// progress is the note that goes with a pushed offset: which topic it is of, and one of
// the last records before it.
type progress struct {
	topic       string
	offset      int64
	fingerprint string
}

func (p progress) String() string { return fmt.Sprintln(p.topic, p.offset, p.fingerprint) }

// resume fences any earlier session, and places the cursors after what is committed.
func (p *push) resume(ctx context.Context, target layout) error {
	step, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	if _, _, err := p.client.ProducerID(step); err != nil {
		return remote(err, "starting transactions")
	}
	admin := kadm.NewClient(p.client)
	committed, err := admin.FetchOffsets(kadm.RequireStable(step), p.name)
	if err = cmp.Or(err, committed.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return remote(err, "reading the progress")
	}
	var offsets []group.Offset
	for _, t := range p.topics {
		there, _ := target.topic(t.Name())
		ends, err := offsetsOf(ctx, there, admin.ListEndOffsets)
		if err != nil {
			return err
		}
		here := map[int]group.Offset{}
		for _, o := range p.DB.Groups().Offsets(p.localGroup, t) {
			here[o.Partition] = o
		}
		for partition, bounds := range p.DB.Log().Cut(t)[0] {
			local, known := here[partition]
			c := &cursor{topic: t, partition: partition, goal: bounds.End, pushed: local.Next, note: local.Note}
			if o, ok := committed.Lookup(t.Name(), int32(partition)); ok && o.At >= 0 {
				if err := p.verify(c, o.Offset); err != nil {
					return err
				}
				c.pushed, c.note = max(c.pushed, o.At), o.Metadata
			} else if !known {
				c.pushed = bounds.Start
			} else if ends[partition] == 0 && local.Note != "" && local.Note != firstNote(t) {
				return errs.New(errs.Conflict, "topic %s was pushed before, and is now empty in the cluster; to push it afresh, delete group %s here",
					t.Name(), p.localGroup)
			}
			if c.reader, err = t.NewReader(partition, c.pushed); err != nil {
				return err
			}
			c.note = cmp.Or(c.note, firstNote(t))
			p.cursors, offsets = append(p.cursors, c), append(offsets, c.offset())
		}
	}
	return p.DB.Store().Commit(ctx, p.DB.Groups().Commit(p.localGroup, offsets))
}

func firstNote(t *log.Topic) string { return progress{t.UID().String(), -1, "-"}.String() }

// verify checks that what the cluster has been given came from c's partition as it is now.
func (p *push) verify(c *cursor, committed kadm.Offset) error {
	var seen progress
	_, _ = fmt.Sscan(committed.Metadata, &seen.topic, &seen.offset, &seen.fingerprint) // one set by hand has none
	var problem string
	switch {
	case seen.topic != "" && seen.topic != c.topic.UID().String():
		problem = "the topic was recreated here"
	case committed.At > c.goal:
		problem = fmt.Sprintf("it ends at offset %d, but was pushed up to %d", c.goal, committed.At)
	case seen.topic != "" && seen.offset >= 0 && seen.offset < c.goal:
		record, err := recordAt(c.topic, c.partition, seen.offset)
		if err != nil || record == nil || fingerprint(&record.Record) == seen.fingerprint {
			return err
		}
		problem = fmt.Sprintf("the record at offset %d is another", seen.offset)
	default:
		return nil
	}
	return errs.New(errs.Conflict, "%s/%d is not what was pushed: %s; to push it afresh, delete the topic in the cluster, and group %s here",
		c.topic.Name(), c.partition, problem, p.localGroup)
}
