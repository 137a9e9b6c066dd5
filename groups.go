package streambed

import (
	"context"
	"time"

	"github.com/streambed/streambed/log"
)

// A Start says where in a partition to read from: [Earliest], [Latest], [AtOffset]
// or [AtTime]. The zero Start is none of them, and leaves an option at its default.
type Start = log.Start

// Earliest is the oldest record that a partition still has.
func Earliest() Start { return log.Earliest() }

// Latest is a partition's end, so that only new records are read.
func Latest() Start { return log.Latest() }

// AtOffset is the first record at or after an offset, which must not lie past the
// partition's end.
func AtOffset(offset int64) Start { return log.AtOffset(offset) }

// AtTime is a partition's first record that is stamped t or later, or its end if
// there is none.
func AtTime(t time.Time) Start { return log.AtTime(t) }

// GroupInfo describes a consumer group: its members, and how far it has come in each
// partition. [log.GroupInfo] has the fields.
type GroupInfo = log.GroupInfo

// A GroupPartition is how far a group has come in one partition. [log.GroupPartition]
// has the fields.
type GroupPartition = log.GroupPartition

// Groups describes every group that has offsets or is in use, in the order of
// their names.
func (db *DB) Groups() ([]GroupInfo, error) {
	e := db.engine()
	if err := e.Err(); err != nil {
		return nil, err
	}
	infos, err := e.Groups().DescribeAll(e.Log())
	for i := 0; i < len(infos) && err == nil; i++ {
		infos[i].Work, err = e.Workers().Stats(infos[i].Name)
	}
	if err != nil {
		return nil, err
	}
	return infos, nil
}

// DescribeGroup describes one group, or returns [ErrNotFound].
func (db *DB) DescribeGroup(name string) (GroupInfo, error) {
	e := db.engine()
	if err := e.Err(); err != nil {
		return GroupInfo{}, err
	}
	info, err := e.Groups().Describe(e.Log(), name)
	if err == nil {
		info.Work, err = e.Workers().Stats(name)
	}
	return info, err
}

// ResetGroup sets a group's offsets in the given partitions of a topic, or in all.
// The group need not exist. While a consumer or application of the group is open,
// it returns [ErrInUse]. An application's group moves only forward, as past a bad
// record; streams.Reset starts the application over. A work group forgets its
// attempts in those partitions, and handles every record from there on. Its redriven
// letters that it has yet to handle are dead again.
func (db *DB) ResetGroup(ctx context.Context, name, topic string, to Start, partitions ...int) error {
	t, err := db.topic(topic)
	if err != nil {
		return err
	}
	return db.engine().Groups().Reset(ctx, name, t, to, partitions)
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
