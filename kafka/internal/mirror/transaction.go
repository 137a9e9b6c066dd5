package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
)

// gracePeriod is how long a transaction may go on once its session is to end, unless by an outage.
const gracePeriod = 5 * time.Second

// transact tries not to leave a transaction open, since that holds up the cluster's
// consumers until it times out. After an outage the next session's start aborts it.
func (p *push) transact(session context.Context, records []*kgo.Record, offsets []group.Offset) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(session), stepTimeout)
	defer cancel()
	stop := context.AfterFunc(session, func() {
		if _, down := errors.AsType[outage](context.Cause(session)); down {
			cancel()
		} else {
			time.AfterFunc(gracePeriod, cancel)
		}
	})
	defer stop()

	if err := p.producer.BeginTransaction(); err != nil {
		return clusterError(err, "beginning a transaction")
	}
	err := p.produce(ctx, records)
	if err == nil {
		err = clusterError(p.commitProgress(ctx, offsets), "storing the progress")
	}
	if err == nil {
		return clusterError(p.producer.EndTransaction(ctx, kgo.TryCommit), "committing a transaction")
	}
	if _, temporary := errors.AsType[outage](err); !temporary {
		_ = p.producer.EndTransaction(ctx, kgo.TryAbort) // or else it times out
	}
	return err
}

func (p *push) produce(ctx context.Context, records []*kgo.Record) error {
	failures := make(chan error, 1)
	for _, r := range records {
		offset := r.Offset // which the client replaces
		p.producer.Produce(ctx, r, func(r *kgo.Record, err error) {
			if err == nil || len(failures) > 0 { // The client makes these calls one at a time.
				return
			}
			if errors.Is(err, kerr.MessageTooLarge) {
				err = fmt.Errorf("%w; raise the topic's %s there", err, maxMessageBytes)
			} else if errors.Is(err, kerr.InvalidTimestamp) {
				err = fmt.Errorf("%w; raise the topic's %s or %s there", err, maxTimeAhead, maxTimeBehind)
			}
			failures <- clusterError(needs(err, "Write on topic "+r.Topic), "writing %s/%d from offset %d on", r.Topic, r.Partition, offset)
		})
	}
	err := p.producer.Flush(ctx)
	if len(failures) > 0 {
		return <-failures
	}
	return clusterError(err, "writing records")
}

// commitProgress uses the session's epoch, not the client's present one. After some errors
// the client takes a new epoch by itself, which aborts the records written so far, and reports
// nothing. The cluster must then refuse the progress.
func (p *push) commitProgress(ctx context.Context, offsets []group.Offset) error {
	id := p.producerID
	epoch := p.producerEpoch
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, Group: p.name, ProducerID: id, ProducerEpoch: epoch}
	added, err := add.RequestWith(ctx, p.producer)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return needs(err, "Read on group "+p.name)
	}
	req := kmsg.TxnOffsetCommitRequest{TransactionalID: p.name, Group: p.name, ProducerID: id, ProducerEpoch: epoch, Generation: -1}
	for _, o := range offsets {
		i := slices.IndexFunc(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) bool { return t.Topic == o.Topic.Name() })
		if i < 0 {
			i = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: o.Topic.Name()})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions,
			kmsg.TxnOffsetCommitRequestTopicPartition{Partition: int32(o.Partition), Offset: o.Next, LeaderEpoch: -1, Metadata: &o.Metadata})
	}
	resp, err := req.RequestWith(ctx, p.producer)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			err = cmp.Or(err, needs(kerr.ErrorForCode(partition.ErrorCode), "Read on topic "+t.Topic))
		}
	}
	return err
}
