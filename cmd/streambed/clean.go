package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/render"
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
		RunE:              func(cmd *cobra.Command, topics []string) error { return c.compact(cmd.Context(), topics) },
	}
	c.yesFlag(cmd)
	return cmd
}

// compact cleans the topics that are named, or all if none is.
func (c *cli) compact(ctx context.Context, topics []string) error {
	check := func(service *admin.Service) (err error) {
		if len(topics) == 0 {
			topics, err = listTopicNames(ctx, service)
		} else {
			_, err = findTopic(ctx, service, topics[0])
		}
		if err != nil {
			return err
		}
		return c.confirmIfBackup(ctx, service)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		for _, topic := range topics {
			if err := c.compactTopic(ctx, service, topic); err != nil {
				return err
			}
		}
		return nil
	})
}

// confirmIfBackup asks before a backup is cleaned, since all of an old one may have expired.
func (c *cli) confirmIfBackup(ctx context.Context, service *admin.Service) error {
	status, err := command.GetStatus.Call(ctx, conn(service), remote.None{})
	if err != nil || !status.UnwrittenBackup {
		return err
	}
	return c.confirm(ctx, "remove the expired and superseded records of a backup that has never been written to")
}

func (c *cli) compactTopic(ctx context.Context, service *admin.Service, topic string) error {
	before, err := findTopic(ctx, service, topic)
	if err != nil {
		return err
	}
	removed := func(now admin.Topic) string {
		records := max(0, now.Cleaner.RemovedRecords-before.Cleaner.RemovedRecords)
		bytes := max(0, now.Cleaner.RemovedBytes-before.Cleaner.RemovedBytes)
		return "removed " + counted(records, "record") + " and " + render.Size(bytes)
	}
	stop := c.progress(func() string {
		now, _ := service.Topic(ctx, topic) // if this fails, so does the compaction
		return "Compacting " + topic + ": " + removed(now)
	})
	err = service.Compact(ctx, topic)
	stop()
	if err != nil {
		return err
	}
	after, err := findTopic(ctx, service, topic)
	if err != nil {
		return err
	}
	c.say("Compacted topic %s in %s: %s.", topic, c.where(), removed(after))
	for _, line := range c.heldBack(mapped(after.Holders, jsonview.HolderOf)) {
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

func (c *cli) erase(ctx context.Context, topic, key string) error {
	var (
		ref   command.TopicRef
		found command.FoundKey
	)
	check := func(service *admin.Service) error {
		t, err := findTopic(ctx, service, topic)
		if err != nil {
			return err
		}
		ref = refTo(t)
		err = c.busy("Looking for the key", func() (err error) {
			found, err = command.FindKey.Call(ctx, conn(service), command.KeyQuery{Topic: ref, Key: key})
			return err
		})
		if err != nil || found.Records == 0 {
			return err
		}
		return c.confirm(ctx, "erase %s with key %s from topic %s", counted(found.Records, "record"), key, topic)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		var erased int64 // a program may have written more since they were counted
		for _, encoded := range found.Encodings {
			err := c.busy("Erasing", func() error {
				records, err := command.Erase.Call(ctx, conn(service), command.Erasure{Topic: ref, Key: encoded})
				erased += records
				return err
			})
			if err != nil {
				return err
			}
		}
		if erased == 0 {
			c.say("Topic %s in %s has no record with key %s.", topic, c.where(), key)
		} else {
			c.say("Erased %s from topic %s in %s.", counted(erased, "record"), topic, c.where())
		}
		return nil
	})
}
