package producer

import (
	"cmp"
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// ErrPending is returned by a wait whose context ended while its records were on
// their way. They will still be committed. It does not match the context's own
// error, which everywhere in Streambed means that nothing was.
var ErrPending = errors.New("streambed: the commit is still under way")

// A Receipt stands for an enqueued record. It can be copied, or dropped.
type Receipt struct {
	pending *pendingCommit
	slot    topiclog.Slot
	// repeat says that the send was dropped as a repeat. Then pending is nil, or a commit
	// that is no earlier than the one with the original send.
	repeat bool
}

// Wait returns the record's position once it is committed. If ctx ends first it
// returns [ErrPending], and can be called again.
func (r Receipt) Wait(ctx context.Context) (position streambed.Position, err error) {
	if r.repeat {
		if r.pending != nil {
			err = r.pending.wait(ctx)
		}
		return position, cmp.Or(err, ErrDuplicate)
	}
	if r.pending == nil {
		return position, errs.New(errs.Invalid, "this receipt stands for no record; check the error of Enqueue")
	}
	if err := r.pending.wait(ctx); err != nil {
		return position, err
	}
	position.Partition, position.Offset = r.slot.Position()
	return position, nil
}

// wait returns the outcome of the commit, or ErrPending if ctx ends before that is known.
func (pending *pendingCommit) wait(ctx context.Context) error {
	select {
	case <-pending.done:
	case <-ctx.Done():
	}
	select {
	case <-pending.done:
		return pending.err
	default:
		return errs.New(ErrPending, "topic %s: stopped waiting (%v), but the commit is still under way; wait again to learn its outcome",
			pending.records.Topic().Name(), ctx.Err())
	}
}
