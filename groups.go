package streambed

import (
	"context"
	"time"

	"github.com/streambed/streambed/internal/engine/group"
)

// A Start says where in a partition to read from: [Earliest], [Latest], [AtOffset]
// or [AtTime]. The zero Start is none of them, and leaves an option at its default.
type Start group.Start

// Earliest is the oldest record that a partition still has.
func Earliest() Start { return Start(group.Earliest) }

// Latest is a partition's end, so that only new records are read.
func Latest() Start { return Start(group.Latest) }

// AtOffset is the first record at or after an offset, which must not lie past the
// partition's end.
func AtOffset(offset int64) Start { return Start(group.AtOffset(offset)) }

// AtTime is a partition's first record that is stamped t or later, or its end if
// there is none.
func AtTime(t time.Time) Start { return Start(group.AtTime(t)) }

// GroupInfo describes a consumer group.
type GroupInfo struct {
	Name string
	// Held says that a running application has sole use of the group.
	Held bool
	// Members names the consumers that share the group, oldest first.
	Members []string
	// Partitions has every partition of the topics that the group reads, by topic
	// and number.
	Partitions []GroupPartition
}

// A GroupPartition is how far a group has come in one partition.
type GroupPartition struct {
	Topic     string
	Partition int
	// Member names the partition's owner, and is empty if it has none.
	Member string
	// Committed is the next offset that the group reads, or -1 if it has committed
	// none. End is the offset that the next record gets.
	Committed, End int64
	// Lag counts the offsets from the first record that is not committed to End. It
	// is zero exactly when there is no such record.
	Lag int64
}

// Lag returns the sum of the partitions' lags.
func (g GroupInfo) Lag() (lag int64) {
	for _, p := range g.Partitions {
		lag += p.Lag
	}
	return lag
}

func groupInfo(from group.Info) GroupInfo {
	info := GroupInfo{Name: from.Name, Held: from.Held, Members: from.Members}
	for _, p := range from.Partitions {
		info.Partitions = append(info.Partitions, GroupPartition(p))
	}
	return info
}

// Groups describes every group that has offsets or is in use, in the order of
// their names.
func (db *DB) Groups() ([]GroupInfo, error) {
	e := db.engine()
	if err := e.Err(); err != nil {
		return nil, err
	}
	groups, err := e.Groups().DescribeAll(e.Log())
	var infos []GroupInfo
	for _, g := range groups {
		infos = append(infos, groupInfo(g))
	}
	return infos, err
}

// DescribeGroup describes one group, or returns [ErrNotFound].
func (db *DB) DescribeGroup(name string) (GroupInfo, error) {
	e := db.engine()
	if err := e.Err(); err != nil {
		return GroupInfo{}, err
	}
	info, err := e.Groups().Describe(e.Log(), name)
	return groupInfo(info), err
}

// ResetGroup sets a group's offsets in the given partitions of a topic, or in all.
// The group need not exist. While a consumer or application of the group is open,
// it returns [ErrInUse]. An application's group moves only forward, as past a bad
// record; streams.Reset starts the application over.
func (db *DB) ResetGroup(ctx context.Context, name, topic string, to Start, partitions ...int) error {
	t, err := db.topic(topic)
	if err != nil {
		return err
	}
	return db.engine().Groups().Reset(ctx, name, t, group.Start(to), partitions)
}

// DeleteGroup removes a group's offsets, which never expire by themselves. While a
// consumer or application of the group is open, it returns [ErrInUse]. An application's
// offsets go only with its stores, by streams.Reset.
func (db *DB) DeleteGroup(ctx context.Context, name string) error {
	if err := db.engine().Err(); err != nil {
		return err
	}
	return db.engine().Groups().Remove(ctx, name)
}
