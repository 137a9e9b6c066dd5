package topiclog

import (
	"context"
	"errors"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// HistoryBefore calls visit with the key's records that are left before offset, newest
// first, until it returns false.
func (t *Topic) HistoryBefore(ctx context.Context, key []byte, offset int64, visit func(r *log.Record) bool) error {
	r, err := t.newKeyReader(key)
	if err != nil {
		return err
	}
	defer r.release()
	for ctx.Err() == nil {
		offset, err = t.lastIndexed(r.hash, min(offset, r.end))
		if err != nil || offset < 0 {
			return err
		}
		record, err := r.fetch(offset)
		if errors.Is(err, errs.Trimmed) {
			return nil // the older records are gone too
		}
		if err != nil {
			return err
		}
		if record != nil && !visit(record) {
			return nil
		}
	}
	return ctx.Err()
}
