package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/ground/render"
)

func topicCommand(c *cli) *cobra.Command {
	return commandGroup("topic", "Create, list, describe, alter, trim and delete topics",
		topicCreateCommand(c), topicListCommand(c), topicDescribeCommand(c),
		topicAlterCommand(c), topicTrimCommand(c), topicDeleteCommand(c))
}

func topicCreateCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic, and the database if there is none",
		Example: `  streambed topic create orders --partitions 8 --retain-for 30d
  streambed topic create customers --compact`,
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	settings := settingsFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		config := settings.config()
		if err := command.ValidateTopic(name, config); err != nil { // before a database is made for it
			return usageError{err}
		}
		return c.write(cmd.Context(), command.OpenWithoutCleaning, func(service *admin.Service) error {
			if err := service.CreateTopic(cmd.Context(), name, config); err != nil {
				return err
			}
			c.say("Created topic %s with %s.", name, counted(max(config.Partitions, 1), "partition"))
			return nil
		})
	}
	return cmd
}

func topicAlterCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's settings",
		Long: `Change the settings that are given, and leave the others.

A change that lets records be removed sooner asks first. They go when an application has the
database open, or with 'streambed compact'.`,
		Example: `  streambed topic alter orders --partitions 16
  streambed topic alter orders --retain-for 7d --yes
  streambed topic alter customers --compact=false`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	settings := settingsFlags(cmd)
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !settings.given() {
			return usagef("name a setting to change, such as --retain-for")
		}
		return c.alterTopic(cmd.Context(), args[0], settings)
	}
	return cmd
}

func (c *cli) alterTopic(ctx context.Context, name string, settings *topicSettings) error {
	var (
		change   command.ConfigChange
		keysMove bool
	)
	check := func(service *admin.Service) error {
		t, err := findTopic(ctx, service, name)
		if err != nil {
			return err
		}
		after := t.Config
		settings.apply(&after)
		change = command.ConfigChange{Topic: refTo(t), Old: t.Config, New: after}
		if after.Partitions > t.Config.Partitions {
			keysMove, err = command.MovesKeys.Call(ctx, conn(service), command.Growth{Topic: refTo(t), Partitions: after.Partitions})
			if err != nil {
				return err
			}
		}
		if lost := losses(t.Config, after); len(lost) > 0 {
			return c.confirm(ctx, "let topic %s drop %s", name, strings.Join(lost, ", and "))
		}
		return nil
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		applied, err := command.Configure.Call(ctx, conn(service), change)
		if err != nil {
			return err
		}
		if !applied {
			return changedMeanwhile("the settings of topic " + name)
		}
		c.say("Altered topic %s in %s.", name, c.where())
		if keysMove {
			c.say("Most keys now go to another partition than their earlier records.")
		}
		return nil
	})
}

// losses names the records that a topic may drop after a change, and kept before.
func losses(before, after streambed.TopicConfig) (lost []string) {
	if after.Compact && !before.Compact {
		lost = append(lost, "all but the latest record of each key")
	}
	if shortened(before.RetainFor, after.RetainFor) {
		lost = append(lost, "records older than "+formatDuration(after.RetainFor))
	}
	if shortened(before.RetainBytes, after.RetainBytes) {
		lost = append(lost, "its oldest records above "+render.Size(after.RetainBytes))
	}
	if after.Compact && shortened(before.RetainTombstonesFor, after.RetainTombstonesFor) {
		lost = append(lost, "tombstones older than "+formatDuration(after.RetainTombstonesFor))
	}
	if after.Compact && before.Compact && after.MinCompactionLag < before.MinCompactionLag {
		lost = append(lost, "superseded records older than "+formatDuration(after.MinCompactionLag))
	}
	return lost
}

func shortened[N time.Duration | int64](before, after N) bool {
	return after != streambed.Forever && (before == streambed.Forever || after < before)
}

func topicTrimCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trim TOPIC",
		Short: "Remove a topic's oldest records",
		Long: `Remove the records before an offset or a time, or all of them. The topic stays, and offsets are not reused.

By time, each partition is cut before its first record that is stamped then or later.`,
		Example: `  streambed topic trim orders --before 2024-05-01
  streambed topic trim orders --partition 3 --before 1200
  streambed topic trim orders --all --yes`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	before := placeFlag(cmd, "before", "the first `place` to keep: an offset, a time, or how long ago, such as 30d")
	all := cmd.Flags().Bool("all", false, "remove every record")
	partitions := partitionFlag(cmd)
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all == isGiven(*before) {
			return usagef("say what to remove with either --before or --all")
		}
		if *all {
			*before = streambed.Latest()
		}
		return c.trim(cmd.Context(), args[0], *partitions, *before)
	}
	return cmd
}

func (c *cli) trim(ctx context.Context, topic string, partitions []int, before streambed.Start) error {
	var (
		cut     command.Cut
		offsets int64
	)
	check := func(service *admin.Service) error {
		t, err := findTopic(ctx, service, topic)
		if err != nil {
			return err
		}
		kept, err := findRanges(ctx, service, t, partitions, before)
		if err != nil {
			return err
		}
		cut = command.Cut{Topic: refTo(t), Before: map[int]int64{}}
		for _, r := range kept {
			cut.Before[r.Partition] = r.From
			offsets += max(0, r.From-r.Oldest)
		}
		if offsets == 0 {
			return nil
		}
		return c.confirm(ctx, "remove the records at %s of topic %s", counted(offsets, "offset"), topic)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		if err := c.busy("Trimming "+topic, func() error { return command.Trim.Call(ctx, conn(service), cut) }); err != nil {
			return err
		}
		c.say("Trimmed %s from topic %s in %s.", counted(offsets, "offset"), topic, c.where())
		return nil
	})
}

func topicDeleteCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete TOPIC",
		Short:             "Delete a topic, with its records and every group's offsets in it",
		Example:           "  streambed topic delete orders --yes",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.deleteTopic(cmd.Context(), args[0]) }
	return cmd
}

func (c *cli) deleteTopic(ctx context.Context, name string) error {
	var topic command.TopicRef
	check := func(service *admin.Service) error {
		t, err := findTopic(ctx, service, name)
		if err != nil {
			return err
		}
		topic = refTo(t)
		whose := ""
		if t.Owner != "" {
			whose = " of application " + t.Owner
		}
		contents := render.Size(newTopicView(t.TopicStats).Bytes) + " of records"
		if scheduled := t.Scheduled.Waiting + t.Scheduled.Blocked; scheduled > 0 {
			contents += ", " + counted(scheduled, "scheduled message")
		}
		return c.confirm(ctx, "delete topic %s%s, with its %s and every group's offsets in it", name, whose, contents)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		if err := c.busy("Deleting "+name, func() error { return command.DeleteTopic.Call(ctx, conn(service), topic) }); err != nil {
			return err
		}
		c.say("Deleted topic %s in %s.", name, c.where())
		return nil
	})
}
