package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
)

func (c *consumeRun) checkGroupFlags(cmd *cobra.Command) error {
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
func (c *consumeRun) checkGroup(ctx context.Context, service *admin.Service) error {
	if c.group == nil {
		return nil
	}
	if err := refuseReadOnlyProgram(ctx, service); err != nil {
		return err
	}
	t, err := findTopic(ctx, service, c.topic)
	if err != nil {
		return err
	}
	g, err := groupOrNew(ctx, service, *c.group)
	if err = cmp.Or(err, refuseAppGroup(g, "which would skip what is printed; use another name")); err != nil {
		return err
	}
	if g.Work != nil {
		return fmt.Errorf("group %s is a work group, whose handler would skip what is printed; use another name", oneLine(g.Name))
	}
	if endsInMidLine(c.stdout) {
		return errors.New("the output file ends in the middle of a line, which the first record would join; remove that line, or end it")
	}
	for _, holder := range t.Holders {
		if holder.Name == g.Name {
			return fmt.Errorf("group %s keeps the records that a %s has yet to read; use another name", oneLine(holder.Name), holder.Kind)
		}
	}
	return refuseGroupInUse(g)
}

// A groupReader commits what consume has printed.
type groupReader struct {
	service *admin.Service
	name    string
	topic   command.TopicRef
	output  io.Writer
	// pastInterruption is the context of the commits.
	pastInterruption context.Context
	// unread is what the group had left at its last commit, by partition.
	unread map[int]command.GroupRange
}

// resumeGroup returns what the group has yet to read. It fails, before anything is printed, if
// the group has missed records or deletions.
func (c *consumeRun) resumeGroup(ctx context.Context, service *admin.Service, t admin.Topic) (*groupReader, []command.Range, error) {
	g := &groupReader{service: service, name: *c.group, topic: refTo(t), output: c.stdout, unread: map[int]command.GroupRange{}}
	g.pastInterruption = pastInterruption(ctx, service)
	found, err := command.FindGroupRanges.Call(ctx, conn(service), command.GroupQuery{Group: g.name, Topic: g.topic, Partitions: *c.partitions})
	if err != nil {
		return nil, nil, err
	}
	var (
		ranges  []command.Range
		trimmed []string // partitions
		lost    int64
	)
	for _, unread := range found {
		r := unread.Range
		if unread.MissedDeletions {
			return nil, nil, fmt.Errorf("group %s would miss deletions: compaction has removed tombstones of %s/%d that it had not read\n"+
				"Discard what it has read, and start again from the oldest record with: %s",
				oneLine(g.name), c.topic, r.Partition, c.resetCommand())
		}
		if r.From < r.Oldest {
			trimmed = append(trimmed, itoa(r.Partition))
			lost += r.Oldest - r.From
		}
		g.unread[r.Partition] = unread
		ranges = append(ranges, r)
	}
	if lost > 0 {
		return nil, nil, fmt.Errorf("group %s has missed %s of topic %s, removed by retention or a trim\n"+
			"To go on without them, run: %s",
			oneLine(g.name), counted(lost, "offset"), c.topic, c.resetCommand("--partition", strings.Join(trimmed, ",")))
	}
	return g, ranges, nil
}

func (c *consumeRun) resetCommand(flags ...string) string {
	return c.suggest("group reset", []string{*c.group, c.topic}, append(flags, "--to", "earliest")...)
}

// commit moves the group to the next offset of some partitions, all at once. A file is synced
// first, so that a power cut cannot keep the offsets and lose the lines.
func (g *groupReader) commit(ctx context.Context, next map[int]int64) error {
	if len(next) == 0 {
		return nil
	}
	if ctx.Err() != nil && isPipe(g.output) {
		return ctx.Err() // the signal may have ended the reader too, with lines still in the pipe
	}
	if err := syncFile(g.output); err != nil {
		return fmt.Errorf("the output may not be on disk, so group %s stays where it was: %w", oneLine(g.name), err)
	}
	progress := command.Progress{Group: g.name, Topic: g.topic}
	for partition, offset := range next {
		unread, known := g.unread[partition]
		if !known { // the topic has gained the partition while it was followed
			unread = command.GroupRange{Range: command.Range{Partition: partition}, Committed: command.NoOffset}
		}
		unread.Range.From = offset
		unread.Range.FromOldest = false
		progress.Unread = append(progress.Unread, unread)
		unread.Committed = offset
		g.unread[partition] = unread
	}
	if err := command.CommitProgress.Call(g.pastInterruption, conn(g.service), progress); err != nil {
		return fmt.Errorf("%w\nThe last records that were printed are not committed, so group %s may get them again", err, oneLine(g.name))
	}
	return nil
}
