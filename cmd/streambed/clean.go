package main

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed/access"
)

func compactCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact [TOPIC]",
		Short: "Apply retention and compaction now, and free the disk space",
		Long: `Apply the retention and compaction settings of a topic, or of all, and free the disk space.

It removes only what those settings give up, as an application does in the background. Compaction
leaves what an application or a push has yet to read, and says who that is. In a backup that has
never been written to, it asks first.`,
		Example:           "  streambed compact customers",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
		RunE: func(cmd *cobra.Command, topics []string) error {
			return c.change(func(db *streambed.DB) (err error) {
				if len(topics) == 0 {
					topics = mapped(logOf(db).Topics(), (*topiclog.Topic).Name)
				} else {
					_, err = findTopic(db, topics[0])
				}
				if err != nil {
					return err
				}
				return c.confirmIfBackup(cmd.Context(), db)
			}, func(db *streambed.DB) error {
				for _, topic := range topics {
					if err := c.compact(cmd.Context(), db, topic); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	c.yesFlag(cmd)
	return cmd
}

// confirmIfBackup asks before a backup is cleaned, since all of an old one may have expired.
func (c *cli) confirmIfBackup(ctx context.Context, db *streambed.DB) error {
	select {
	case <-access.Engine(db).Store().Written():
		return nil
	default:
		return c.confirm(ctx, "remove the expired and superseded records of a backup that has never been written to")
	}
}

func (c *cli) compact(ctx context.Context, db *streambed.DB, topic string) error {
	t, err := findTopic(db, topic)
	if err != nil {
		return err
	}
	cleaner := access.Engine(db).Cleaner()
	removed := func() string {
		p := cleaner.Stats(t)
		return "removed " + counted(p.RemovedRecords, "record") + " and " + formatSize(max(0, p.RemovedBytes))
	}
	stop := c.progress(func() string { return "Compacting " + topic + ": " + removed() })
	err = db.Compact(ctx, topic)
	stop()
	if err != nil {
		return err
	}
	c.say("Compacted topic %s in %s: %s.", topic, c.where(), removed())
	for _, line := range c.heldBack(holdersOf(db, t)) {
		c.say("%s", line)
	}
	return nil
}

func eraseCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase TOPIC KEY",
		Short: "Remove every record of a key, from the files too",
		Long: `Remove every record of a key from a topic, so that none of the database's files holds one.

It does not reach backups, nor what was derived from the records, such as an application's tables.
If it is interrupted, run it again.`,
		Example: `  streambed erase orders ada
  streambed erase visits '["ada",42]' --yes`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.erase(cmd.Context(), args[0], args[1]) }
	return cmd
}

func (c *cli) erase(ctx context.Context, topic, typed string) error {
	var (
		keys  []string
		total int64
	)
	return c.change(func(db *streambed.DB) error {
		t, err := findTopic(db, topic)
		if err == nil {
			err = c.busy("Looking for the key", func() (err error) {
				keys, total, err = findKey(ctx, t, typed)
				return err
			})
		}
		if err != nil || total == 0 {
			return err
		}
		return c.confirm(ctx, "erase %s with key %s from topic %s", counted(total, "record"), typed, topic)
	}, func(db *streambed.DB) error {
		t, err := findTopic(db, topic)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := c.busy("Erasing", func() error { return access.Engine(db).Cleaner().Erase(ctx, t, []byte(key)) }); err != nil {
				return err
			}
		}
		if total == 0 {
			c.say("Topic %s in %s has no record with key %s.", topic, c.where(), typed)
		} else {
			c.say("Erased %s from topic %s in %s.", counted(total, "record"), topic, c.where())
		}
		return nil
	})
}

// findKey returns the encodings of a typed key that t has, and the number of their records.
// With no record it returns the likeliest, of which files may still hold some that were removed.
func findKey(ctx context.Context, t *topiclog.Topic, typed string) (keys []string, total int64, _ error) {
	s := newScan(t)
	if err := s.onlyKey(ctx, typed); err != nil {
		return nil, 0, err
	}
	spans, err := spansFrom(ctx, t, nil, earliest)
	if err != nil {
		return nil, 0, err
	}
	found := map[string]bool{}
	for _, in := range spans {
		for r, err := range s.records(ctx, in) {
			if err != nil {
				return nil, 0, err
			}
			found[string(r.Key)] = true
			total++
		}
	}
	if total == 0 {
		return []string{string(s.keys[0])}, 0, nil
	}
	return slices.Sorted(maps.Keys(found)), total, nil
}
