package command

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// The command does not join the group that it reads as, since a member that stalls would keep
// others out. It commits only if nobody has moved the group in the meantime.

// NoOffset is the committed offset of a group that has none in a partition.
const NoOffset = -1

// A GroupQuery asks what a group has yet to read of some partitions, or of all.
type GroupQuery struct {
	Group      string
	Topic      TopicRef
	Partitions []int
}

// A GroupRange is what a group has yet to read of one partition.
type GroupRange struct {
	Range Range
	// Committed is the group's offset, or NoOffset.
	Committed int64
	// MissedDeletions says that compaction has removed tombstones that the group had not read.
	MissedDeletions bool
}

// FindGroupRanges returns a range for each partition, in order.
var FindGroupRanges = remote.Define("command.FindGroupRanges", findGroupRanges)

func findGroupRanges(ctx context.Context, db *streambed.DB, q GroupQuery) ([]GroupRange, error) {
	t, err := q.Topic.find(db)
	if err != nil {
		return nil, err
	}
	ranges, err := findRanges(ctx, t, q.Partitions, log.Earliest())
	if err != nil {
		return nil, err
	}
	groups := access.Engine(db).Groups()
	found := make([]GroupRange, len(ranges))
	for i, r := range ranges {
		committed := committedOffset(groups, q.Group, t, r.Partition)
		if committed != NoOffset {
			r.From = committed
			r.FromOldest = false
			if t.Trimmed(r.Partition, committed) == 0 {
				r.From = max(committed, r.Oldest) // only aborted records lay between
			}
		}
		baseline := groups.Baseline(q.Group, t, r.Partition, log.Earliest())
		err := t.CheckDeletions(r.Partition, max(r.From, r.Oldest), baseline)
		missed := errors.Is(err, errs.Trimmed)
		if err != nil && !missed {
			return nil, err
		}
		r.Baseline = t.Deletions(r.Partition).Refresh(baseline)
		found[i] = GroupRange{Range: r, Committed: committed, MissedDeletions: missed}
	}
	return found, nil
}

func committedOffset(groups *group.Groups, name string, t *topiclog.Topic, partition int) int64 {
	if next, ok := groups.Committed(name, t, partition); ok {
		return next
	}
	return NoOffset
}

// Progress is how far a group has read some partitions of a topic.
type Progress struct {
	Group string
	Topic TopicRef
	// Unread has what is left of each range, and the offset that the group had when it was read.
	Unread []GroupRange
}

// CommitProgress moves a group to the beginning of each range, in one commit.
var CommitProgress = remote.DefineAction("command.CommitProgress", commitProgress)

func commitProgress(ctx context.Context, db *streambed.DB, p Progress) error {
	t, err := p.Topic.find(db)
	if err != nil {
		return err
	}
	groups := access.Engine(db).Groups()
	reservation, err := groups.ReserveRemote(p.Group)
	if err != nil {
		return err
	}
	defer reservation.Release()
	offsets, err := p.offsets(ctx, groups, t)
	if err != nil {
		return err
	}
	return access.Engine(db).Store().Commit(ctx, groups.Commit(p.Group, offsets))
}

// ResetGroup is CommitProgress for an operator, who moves the group without reading.
var ResetGroup = remote.DefineAction("command.ResetGroup", resetGroup)

func resetGroup(ctx context.Context, db *streambed.DB, p Progress) error {
	t, err := p.Topic.find(db)
	if err != nil {
		return err
	}
	groups := access.Engine(db).Groups()
	release, err := groups.Reserve(p.Group)
	if err != nil {
		return err
	}
	defer release()
	offsets, err := p.offsets(ctx, groups, t)
	if err != nil {
		return err
	}
	if err := groups.CheckForward(p.Group, offsets); err != nil {
		return err
	}
	return access.Engine(db).Store().Commit(ctx, groups.Move(p.Group, offsets))
}

// offsets returns what to commit. It fails if the group has been moved, or an offset is past
// its partition's end. The caller has reserved the group.
func (p Progress) offsets(ctx context.Context, groups *group.Groups, t *topiclog.Topic) (offsets []group.Offset, _ error) {
	for _, unread := range p.Unread {
		r := unread.Range
		if committedOffset(groups, p.Group, t, r.Partition) != unread.Committed {
			return nil, errs.New(errs.Conflict, "group %s was moved in %s/%d while the command ran; let one reader at a time use it",
				p.Group, t.Name(), r.Partition)
		}
		start := log.AtOffset(r.From)
		if r.FromOldest {
			start = log.Earliest()
		}
		next, err := group.Resolve(ctx, start, t, r.Partition)
		if err != nil {
			return nil, err
		}
		r.Baseline.Unread = false
		offsets = append(offsets, group.Offset{Topic: t, Partition: r.Partition, Next: next, Baseline: r.Baseline})
	}
	return offsets, nil
}
