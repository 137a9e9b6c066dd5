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
