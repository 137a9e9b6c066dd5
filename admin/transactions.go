package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/typed/access"
)

// Transactions describes the transactions that Kafka clients have open, oldest first.
func (s *Service) Transactions(ctx context.Context) ([]streambed.KafkaTransaction, error) {
	return transactionsCall.Call(ctx, s.conn(), remote.None{})
}

var transactionsCall = remote.Define("Transactions", func(_ context.Context, db *streambed.DB, _ remote.None) ([]streambed.KafkaTransaction, error) {
	return access.Engine(db).Transactions().Stats(), nil
})

// AbortTransaction aborts the open transaction of the Kafka producer with a transactional id, and
// returns once readers can go on. The producer is fenced, so it must be started again. If there is no such
// transaction, it returns [streambed.ErrNotFound].
func (s *Service) AbortTransaction(ctx context.Context, id string) error {
	return abortTransactionCall.Call(ctx, s.conn(), id)
}

var abortTransactionCall = remote.DefineAction("AbortTransaction", func(ctx context.Context, db *streambed.DB, id string) error {
	return access.Engine(db).Transactions().Abort(ctx, id, transaction.NoProducer)
})
