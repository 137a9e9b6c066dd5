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
	flight *flight
	slot   topiclog.Slot
	// repeat says that nothing was taken; flight, if set, may hold the first send.
	repeat bool
}

// Wait returns the record's position once it is committed. If ctx ends first it
// returns [ErrPending], and can be called again.
func (r Receipt) Wait(ctx context.Context) (position streambed.Position, err error) {
	if r.repeat {
		if r.flight != nil {
			err = r.flight.wait(ctx)
		}
		return position, cmp.Or(err, ErrDuplicate)
	}
	if r.flight == nil {
		return position, errs.New(errs.Invalid, "this receipt stands for no record; check the error of Enqueue")
	}
	if err := r.flight.wait(ctx); err != nil {
		return position, err
	}
	position.Partition, position.Offset = r.slot.Position()
	return position, nil
}

// A flight is the records that travel in one commit.
type flight struct {
	records *topiclog.Append
	weight  int64   // its share of the buffer
	numbers numbers // as of its last send
	done    chan struct{}
	err     error // set before done is closed
}

func (f *flight) wait(ctx context.Context) error {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.err
	default:
		return errs.New(ErrPending, "topic %s: stopped waiting (%v), but the commit is still under way; wait again to learn its outcome",
			f.records.Topic().Name(), ctx.Err())
	}
}
