package salvage

import (
	"context"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/work"
	"github.com/streambed/streambed/internal/ground/store"
)

// copyWork copies the work groups. Their progress is copied whole or not at all, since an entry that is lost
// would pass for an acknowledgement. Without it, a group goes on from its oldest unacknowledged record.
func (c *topicCopy) copyWork(ctx context.Context) error {
	if err := c.from.Scan(ctx, []byte(work.OriginsPrefix), c.put); err != nil {
		return err
	}
	holdings := 0
	err := c.from.Scan(ctx, group.HoldingsPrefix(), func(key, value []byte) error {
		if !group.IsWorkHolding(value) {
			return nil
		}
		holdings++
		return c.put(key, value)
	})
	if err != nil || holdings == 0 || c.from.MayHaveLost(keyspace.Work.Key(), store.After(keyspace.Work.Key())) {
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
