package salvage

import (
	"context"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/damaged"
)

// copyWork copies the work groups. Their progress is copied whole or not at all, since an entry that is lost
// would pass for an acknowledgement. Without it, a group goes on from its oldest unacknowledged record.
func (c *topicCopy) copyWork(ctx context.Context) error {
	if err := c.from.Scan(ctx, []byte(work.OriginsPrefix), c.put); err != nil {
		return err
	}
	err := c.from.Scan(ctx, group.HoldingsPrefix(), func(key, value []byte) error {
		if !group.IsWorkHolding(value) {
			return nil
		}
		return c.put(key, value)
	})
	if err != nil || isWorkSuspect(c.from) {
		return err
	}
	return c.from.Scan(ctx, keyspace.Work.Key(), func(key, value []byte) error {
		id, index, rest, ok := keyspace.SplitPartition(key)
		t := c.topics[id]
		if !ok || t == nil || index >= len(t.partitions) {
			return nil
		}
		if offset, ok := work.StoredOffset(rest, value); ok {
			p := t.partitions[index]
			p.knownEnd = max(p.knownEnd, offset)
		}
		return c.put(key, value)
	})
}

// isWorkSuspect counts the holdings too, which say whose the progress is.
func isWorkSuspect(from *damaged.Reader) bool {
	mayHaveLost := func(prefix []byte) bool { return from.MayHaveLost(prefix, store.After(prefix)) }
	return mayHaveLost(keyspace.Work.Key()) || mayHaveLost(group.HoldingsPrefix())
}

// dropsWork reports whether copyWork leaves out the progress of a work group that is known to have been there.
func dropsWork(ctx context.Context, from *damaged.Reader) (drops bool, _ error) {
	found := false
	for _, prefix := range [][]byte{[]byte(work.OriginsPrefix), keyspace.Work.Key()} {
		err := from.Scan(ctx, prefix, func(_, _ []byte) error {
			found = true
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	return found && isWorkSuspect(from), nil
}
