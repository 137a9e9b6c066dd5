package broker

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

// answerHistory tells a mirror whether this database still has the history that was copied,
// and how far in it the answer's records reach.
func (c *call) answerHistory(t *topiclog.Topic, p kmsg.FetchRequestTopicPartition, answer *kmsg.FetchResponseTopicPartition) error {
	field, asked := settings.Field(&p.UnknownTags, settings.HistoryTag)
	if !asked {
		return nil
	}
	var seq log.Seq
	err := seq.UnmarshalText(field)
	if err == nil {
		err = c.db.Log().CheckSeq(seq)
	}
	if errors.Is(err, errs.Conflict) {
		answer.UnknownTags.Set(settings.HistoryTag, []byte(settings.HistoryLost))
		return nil
	} else if err != nil {
		return err
	}
	next := p.FetchOffset
	for b, rest, err := batch.Cut(answer.RecordBatches); err == nil; b, rest, err = batch.Cut(rest) {
		next = b.LastOffset() + 1
	}
	if next > p.FetchOffset || seq.IsZero() {
		seq, err = t.SeqReaching(int(p.Partition), next)
	}
	answer.UnknownTags.Set(settings.HistoryTag, []byte(seq.String()))
	return err
}

// pastAborted returns the offset that a mirror reads from. That is the partition's start if the
// mirror is before it, but only by the offsets of aborted records.
func pastAborted(t *topiclog.Topic, p kmsg.FetchRequestTopicPartition) int64 {
	bounds, err := t.Bounds(int(p.Partition))
	if err != nil || t.Trimmed(int(p.Partition), p.FetchOffset) > 0 {
		return p.FetchOffset
	}
	return max(p.FetchOffset, bounds.Start)
}

// hidesGroup keeps an application's offsets from a mirror. They are right only together
// with the application's state, which is not copied.
func (c *call) hidesGroup(req *kmsg.ListGroupsRequest, name string) bool {
	_, asked := settings.Field(&req.UnknownTags, settings.NoApplicationsTag)
	return asked && c.db.Groups().Kind(name) == group.Application
}
