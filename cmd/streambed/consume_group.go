package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed/access"
)

func (c *consumption) checkGroupFlags(cmd *cobra.Command) error {
	if c.group == nil {
		if c.all {
			return usagef("--all says what a group commits, so it needs --group")
		}
		return nil
	}
	for _, flag := range []string{"offset", "since", "until", "key", "last"} {
		if cmd.Flags().Changed(flag) {
			return usagef("a group reads every record in turn, so --group cannot go with --%s; move it with 'streambed group reset'", flag)
		}
	}
	switch {
	case c.all && c.count != nil:
		return usagef("give either --all or --count")
	case !c.all && c.count == nil && isPipe(c.stdout):
		return usagef("a pipe takes lines that its reader may never read, and the group would commit them; " +
			"say how many it reads with --count, or give --all if it reads to the end")
	}
	return nil
}

// checkGroup refuses a group whose offsets are not the command's to move.
func (c *consumption) checkGroup(db *streambed.DB) error {
	t, err := findTopic(db, c.topic)
	err = errors.Join(err, group.ValidateName(*c.group),
		refuseAppGroup(db, *c.group, "which would skip what is printed; use another name"))
	if err != nil {
		return err
	}
	if endsInMidLine(c.stdout) {
		return errors.New("the output file ends in the middle of a line, which the first record would join; remove that line, or end it")
	}
	for _, holder := range access.Engine(db).Groups().Holders(t) {
		if holder.Name == *c.group {
			return fmt.Errorf("group %s keeps the records that a %s has yet to read; use another name", oneLine(holder.Name), holder.Kind)
		}
	}
	return nil
}

// resume moves each span up to the group's offset. It fails, before anything is printed, if
// the group has missed records or deletions. Nothing is cleaned while the command runs, so
// one look is enough.
func (c *consumption) resume(groups *group.Groups, t *topiclog.Topic, spans []span) error {
	var (
		trimmed []string // partitions
		lost    int64
	)
	for i := range spans {
		in := &spans[i]
		if next, ok := groups.Committed(*c.group, t, in.partition); ok {
			in.from = next
		}
		baseline := groups.Baseline(*c.group, t, in.partition, streambed.Earliest())
		err := t.CheckDeletions(in.partition, max(in.from, in.start), baseline)
		if errors.Is(err, streambed.ErrTrimmed) {
			return fmt.Errorf("group %s would miss deletions: compaction has removed tombstones of %s/%d that it had not read\n"+
				"Discard what it has read, and start again from the oldest record with: %s",
				oneLine(*c.group), c.topic, in.partition, c.resetCommand())
		}
		if err != nil {
			return err
		}
		if in.from < in.start {
			trimmed = append(trimmed, itoa(in.partition))
			lost = lost + in.start - in.from
		}
	}
	if lost > 0 {
		return fmt.Errorf("group %s has missed %s of topic %s, removed by retention or a trim\n"+
			"To go on without them, run: %s",
			oneLine(*c.group), counted(lost, "offset"), c.topic, c.resetCommand("--partition", strings.Join(trimmed, ",")))
	}
	return nil
}

func (c *consumption) resetCommand(flags ...string) string {
	return c.suggest("group reset", []string{*c.group, c.topic}, append(flags, "--to", "earliest")...)
}

// commit moves the group past what was printed, in all partitions at once. A file is synced
// first, so that a power cut cannot keep the offsets and lose the lines.
func (c *consumption) commit(ctx context.Context, db *engine.DB, t *topiclog.Topic, next []int64) error {
	var offsets []group.Offset
	for partition, offset := range next {
		if offset == 0 {
			continue
		}
		baseline := t.Deletions(partition).Refresh(db.Groups().Baseline(*c.group, t, partition, streambed.Earliest()))
		baseline.Unread = false
		offsets = append(offsets, group.Offset{Topic: t, Partition: partition, Next: offset, Baseline: baseline})
	}
	if len(offsets) == 0 {
		return nil
	}
	if err := syncFile(c.stdout); err != nil {
		return fmt.Errorf("the output may not be on disk, so group %s stays where it was: %w", oneLine(*c.group), err)
	}
	return db.Store().Commit(ctx, db.Groups().Commit(*c.group, offsets))
}
