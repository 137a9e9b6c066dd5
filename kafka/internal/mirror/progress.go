package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// progress is the metadata that goes with a pushed offset, on both sides. It is stored, so
// its text must stay readable.
type progress struct {
	from, to string // the ids of the topic here and of the cluster's; empty for an offset set by hand
	// These are of the last record that was pushed. Before the first, offset is -1.
	offset      int64
	fingerprint string
	// seq is that of the last offset that was passed. The first release stored none.
	seq log.Seq
}

func (p progress) String() string { return fmt.Sprintln(p.from, p.to, p.offset, p.fingerprint, p.seq) }

func parseProgress(metadata string) (p progress) {
	if _, err := fmt.Sscan(metadata, &p.from, &p.to, &p.offset, &p.fingerprint); err != nil {
		return progress{offset: -1}
	}
	if fields := strings.Fields(metadata); len(fields) > 4 {
		_ = p.seq.UnmarshalText([]byte(fields[4])) // or else it stays zero, which is in every history
	}
	return p
}

// resume fences any earlier session, and finds where each partition goes on.
func (p *push) resume(ctx context.Context) (err error) {
	step, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	p.producerID, p.producerEpoch, err = p.producer.ProducerID(step)
	if err != nil {
		return clusterError(needs(err, "Write on transactional id "+p.name), "starting transactions")
	}
	committed, err := p.admin.FetchOffsets(kadm.RequireStable(step), p.name)
	err = cmp.Or(err, committed.Error())
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return clusterError(needs(err, "Read on group "+p.name), "reading the progress")
	}
	var offsets []group.Offset
	for _, t := range p.topics {
		local := map[int]*group.Offset{}
		for _, o := range p.DB.Groups().Offsets(p.localGroup, t) {
			local[o.Partition] = &o
		}
		for partition, bounds := range p.DB.Log().AllBounds(t)[0] {
			part, err := p.resumePartition(t, partition, bounds, local[partition], committed)
			if err != nil {
				return err
			}
			p.partitions = append(p.partitions, part)
			offsets = append(offsets, part.groupOffset())
		}
	}
	return p.DB.Store().Commit(ctx, p.DB.Groups().Commit(p.localGroup, offsets))
}

// resumePartition goes on from the later of the offset here, which may be nil, and the cluster's.
func (p *push) resumePartition(
	t *topiclog.Topic, partition int, bounds log.Bounds, local *group.Offset, committed kadm.OffsetResponses,
) (*pushedPartition, error) {
	target, _ := p.target.topic(t.Name())
	part := &pushedPartition{
		topic: t, partition: partition, endAtStart: bounds.End,
		progress: progress{from: t.UID().String(), to: target.id.String(), offset: -1, fingerprint: "-"},
	}
	next := bounds.Start
	if local != nil {
		next = local.Next
		part.setProgress(parseProgress(local.Metadata))
	}
	remote, found := committed.Lookup(t.Name(), int32(partition))
	seen := parseProgress(remote.Metadata)
	// Kafka removes a deleted topic's offsets, but not at once.
	if found && remote.At >= 0 && (seen.to == "" || seen.to == part.progress.to) {
		if err := p.verify(part, remote.At, seen); err != nil {
			return nil, err
		}
		part.setProgress(seen)
		if local == nil || remote.At > next {
			next = remote.At
		}
	}
	// Without its group here, the push has not been holding compaction back.
	if local == nil && next > bounds.Start && t.CheckDeletions(partition, next, topiclog.Baseline{}) != nil {
		return nil, errs.New(errs.Trimmed, "%s/%d: compaction removed tombstones from offset %d on before they were pushed; "+
			"to go on without them, reset group %s here to that offset", t.Name(), partition, next, p.localGroup)
	}
	part.pushed.Store(next)
	var err error
	part.RangeReader, err = topiclog.Range{Topic: t, Partition: partition, From: next}.Reader()
	return part, err
}

func (part *pushedPartition) setProgress(seen progress) {
	if seen.offset >= 0 {
		part.progress = seen
	}
}

// verify checks the cluster's progress against the partition as it is now, and against
// the progress here, which part has.
func (p *push) verify(part *pushedPartition, next int64, seen progress) error {
	var problem string
	switch {
	case seen.from != "" && seen.from != part.progress.from:
		problem = "the topic was recreated here"
	case seen.from != "" && seen.offset < part.progress.offset:
		return errs.New(errs.Conflict, "%s/%d: the cluster has lost its progress from offset %d on, and perhaps the records; "+
			"to push those again, reset group %s here to that offset", part.topic.Name(), part.partition, next, p.localGroup)
	case next > part.endAtStart:
		problem = fmt.Sprintf("it ends at offset %d, but was pushed up to %d", part.endAtStart, next)
	default:
		var err error
		problem, err = p.divergence(part, next, seen)
		if problem == "" {
			return err
		}
	}
	return errs.New(errs.Conflict, "%s/%d is not what was pushed: %s; to push it afresh, delete the topic in the cluster, "+
		"and reset group %s here to the earliest offset", part.topic.Name(), part.partition, problem, p.localGroup)
}

// divergence says how the partition's records before offset next differ from those that were
// pushed, if they do. Compaction may have removed the last of those, but not its place in history.
func (p *push) divergence(part *pushedPartition, next int64, seen progress) (problem string, _ error) {
	if seen.offset >= 0 && seen.offset < part.endAtStart {
		record, err := recordAt(part.topic, part.partition, seen.offset)
		if err != nil {
			return "", err
		}
		if record != nil && fingerprint(&record.Entry) != seen.fingerprint {
			return fmt.Sprintf("the record at offset %d is another", seen.offset), nil
		}
	}
	err := p.DB.Log().CheckSeq(seen.seq)
	if errors.Is(err, errs.Conflict) {
		return fmt.Sprintf("it has lost records before offset %d, as by a restore from a backup", next), nil
	}
	return "", err
}

// checkSameTopics checks that the progress here is of t, and of the topic that the cluster has now.
func (p *push) checkSameTopics(ctx context.Context, t *topiclog.Topic) error {
	there, exists := p.target.topic(t.Name())
	if exists && t.Source() == p.target.identity(there) {
		return errs.New(errs.Conflict, "topic %s was pulled from that cluster, which would get its own records again; name the topics to push",
			t.Name())
	}
	for _, o := range p.DB.Groups().Offsets(p.localGroup, t) {
		switch seen := parseProgress(o.Metadata); {
		case seen.from != "" && seen.from != t.UID().String():
			return errs.New(errs.Conflict, "topic %s is a copy of one that was being pushed, and partition %d may have been pushed past offset %d; "+
				"to go on, reset group %s here to where the cluster's records end", t.Name(), o.Partition, o.Next, p.localGroup)
		case seen.offset < 0 || exists && seen.to == there.id.String():
			continue
		case !exists:
			// A broker can be behind. Only the controller, which answers this, is sure.
			err := createWith(ctx, p.admin.ValidateCreateTopics, t, nil)
			if errors.Is(err, kerr.TopicAlreadyExists) {
				return clusterError(kerr.UnknownTopicOrPartition, "waiting for topic %s", t.Name())
			}
			if _, answered := errors.AsType[*kerr.Error](err); err != nil && (!answered || kerr.IsRetriable(err)) {
				return clusterError(err, "looking for topic %s", t.Name())
			}
		}
		return errs.New(errs.Conflict, "topic %s was pushed, and then deleted in the cluster; to push it afresh, "+
			"reset group %s here to the earliest offset", t.Name(), p.localGroup)
	}
	return nil
}
