package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

// This file has the workers and the checks for what a group stores besides its offsets.

var awaitingOptions = consumer.Options{Group: "awaiters", Start: streambed.Latest(), ManualCommit: true}

// await has a group begin to wait for a topic that does not exist yet.
func (l *life) await(t topic) error {
	c, err := consumer.New(l.db, t, &awaitingOptions)
	if err != nil {
		return err
	}
	return c.Close()
}

// checkAwaiting checks that the group reads the newest scratch topic from its beginning, in spite
// of its Start. It began to wait in an earlier commit than the one that made the topic.
func (s *survey) checkAwaiting(db *streambed.DB) error {
	if s.levels[nextScratch] == 0 {
		return nil
	}
	scratch := topic{Name: fmt.Sprint(scratchPrefix, s.levels[nextScratch]-1)}
	c, err := consumer.New(db, scratch, &awaitingOptions)
	if err != nil {
		return err
	}
	offset, err := c.Offset(0)
	if err == nil && offset != 0 {
		err = fmt.Errorf("the group that waited for %s begins at offset %d", scratch.Name, offset)
	}
	return errors.Join(err, c.Close())
}

// followProfiles takes one poll of profiles for a new group, and commits nothing.
func (l *life) followProfiles(ctx context.Context, random *rand.Rand) error {
	opts := consumer.Options{
		Group: l.own("followers"), ManualCommit: true, Partitions: []int{random.IntN(profiles.Config.Partitions)},
	}
	c, err := consumer.New(l.db, profiles, &opts)
	if err != nil {
		return err
	}
	records, err := c.Poll(ctx)
	for _, r := range records {
		if !r.Tombstone {
			l.report(fact{Kind: delivered, Name: opts.Group, Digest: r.Key, Level: int64(r.Partition)})
		}
	}
	if errors.Is(err, streambed.ErrTrimmed) { // the cleaner overtook it
		return nil
	}
	return err
}

// checkDeliveries checks that a group is told if it was given a key's value, and the
// key's tombstone has since expired.
func (l *ledger) checkDeliveries(ctx context.Context, db *streambed.DB, s *survey) error {
	checked := map[string]bool{}
	for _, f := range l.deliveries {
		hasKey := func(r record) bool { return r.Key == f.Digest }
		if checked[f.Name] || slices.ContainsFunc(s.records[profiles.Name][f.Level], hasKey) {
			continue
		}
		checked[f.Name] = true
		c, err := consumer.New(db, profiles, &consumer.Options{Group: f.Name, ManualCommit: true, Partitions: []int{int(f.Level)}})
		if err != nil {
			return err
		}
		records, err := c.Poll(ctx)
		if !errors.Is(err, streambed.ErrTrimmed) {
			return fmt.Errorf("group %s missed the deletion of %s, but polled %d records and %w", f.Name, f.Digest, len(records), err)
		}
		if err := c.Close(); err != nil {
			return err
		}
	}
	return nil
}
