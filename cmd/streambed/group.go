package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/jsonview"
)

func groupCommand(c *cli) *cobra.Command {
	return commandGroup("group", "List, describe, reset and delete groups, and drive dead letters again",
		groupListCommand(c), groupDescribeCommand(c), groupResetCommand(c), groupRedriveCommand(c), groupDeleteCommand(c))
}

// A groupView is a group as --json prints it.
type groupView struct {
	Name string `json:"name"`
	// App is the application whose offsets these are, if any.
	App string `json:"app,omitempty"`
	// Members exist only while a program has the database open.
	Members    []string            `json:"members,omitempty"`
	Topics     []string            `json:"topics"`
	Lag        int64               `json:"lag"`
	Partitions []jsonview.Progress `json:"partitions"`
	// Work is set for a work group.
	Work *jsonview.Work `json:"work,omitempty"`
	// Steps are those of a running application. Only 'group describe' has them.
	Steps []admin.Step `json:"steps,omitempty"`
}

func newGroupView(g admin.Group) groupView {
	return groupView{
		Name:       g.Name,
		App:        g.Application,
		Members:    g.Members,
		Topics:     slices.Compact(mapped(g.Partitions, func(p streambed.GroupPartition) string { return p.Topic })),
		Lag:        g.Lag(),
		Partitions: mapped(g.Partitions, jsonview.ProgressOf),
		Work:       jsonview.WorkOf(g.Work),
	}
}

// groupOrNew describes a group that a command is to move, and that need not exist.
func groupOrNew(ctx context.Context, service *admin.Service, name string) (admin.Group, error) {
	g, err := service.Group(ctx, name)
	if errors.Is(err, streambed.ErrNotFound) {
		g.Name = name
		return g, nil
	}
	return g, err
}

// refuseAppGroup fails for the group of an application, with a message that why completes.
func refuseAppGroup(g admin.Group, why string) error {
	if g.Application == "" {
		return nil
	}
	return fmt.Errorf("group %s belongs to the streams application %s, %s", oneLine(g.Name), oneLine(g.Application), why)
}

// refuseGroupInUse fails for a group that a running program reads with. The change itself would
// be refused too, but only after the user had been asked, or records had been printed.
func refuseGroupInUse(g admin.Group) error {
	if !g.Held && len(g.Members) == 0 {
		return nil
	}
	return fmt.Errorf("group %s is in use by a running program; stop its readers first", oneLine(g.Name))
}

func groupListCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the groups, with their topics and lag",
		Example:           "  streambed group list",
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			groups, err := service.Groups(cmd.Context())
			if err != nil {
				return err
			}
			return printList(c, mapped(groups, newGroupView), *asJSON, "There are no groups.", printGroups)
		})
	}
	return cmd
}

func printGroups(w io.Writer, groups []groupView) error {
	g := newGrid(w, "GROUP", "LAG", "TOPICS", "NOTES")
	for _, v := range groups {
		note := ""
		switch {
		case v.App != "":
			note = "application"
		case v.Work != nil:
			note = workNote(v.Work)
		case len(v.Members) > 0:
			note = counted(len(v.Members), "member")
		}
		g.row(v.Name, itoa(v.Lag), strings.Join(v.Topics, ", "), note)
	}
	return g.flush()
}

func groupDescribeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show how far a group has come in each partition",
		Long: `Show how far a group has come in each partition. COMMITTED is the next offset that it reads.
LOST counts the offsets that retention or a trim removed before it had committed them.

For a work group it begins with how many records are waiting, running, retrying and dead.

For a running streams application it also lists the steps. WATERMARK is the time up to which a step takes its
input as complete, and HELD BY the partition that keeps it from rising. Final results wait for the watermark.`,
		Example:           "  streambed group describe billing",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.groupNames()),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			group, err := service.Group(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			view := newGroupView(group)
			view.Steps, err = runningSteps(cmd.Context(), service, group)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(c.stdout, view)
			}
			if err := c.printWork(view.Name, view.Work); err != nil {
				return err
			}
			if err := printProgress(c.stdout, view.Partitions); err != nil {
				return err
			}
			if view.App != "" && len(view.Steps) == 0 {
				c.say("Application %s is not running, so its steps have no watermarks or counts to show.", view.App)
			}
			return printSteps(c.stdout, view.Steps)
		})
	}
	return cmd
}

// printProgress has the column LOST only if the group has lost something.
func printProgress(w io.Writer, partitions []jsonview.Progress) error {
	hasLost := slices.ContainsFunc(partitions, func(p jsonview.Progress) bool { return p.Lost > 0 })
	g := newGrid(w)
	row := func(lost string, cells ...string) {
		if hasLost {
			cells = append(cells, lost)
		}
		g.row(cells...)
	}
	row("LOST", "TOPIC", "PARTITION", "COMMITTED", "END", "LAG")
	for _, p := range partitions {
		committed := ""
		if p.Committed != nil {
			committed = itoa(*p.Committed)
		}
		row(itoa(p.Lost), p.Topic, itoa(p.Partition), committed, itoa(p.End), itoa(p.Lag))
	}
	return g.flush()
}

func groupResetCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset GROUP TOPIC",
		Short: "Set where a group goes on reading a topic",
		Long: `Set where a group goes on reading a topic. The group need not exist.

A streams application keeps its offsets in the group of its name. Its tables do not move with them,
so that group can only move forward, and needs --force.`,
		Example: `  streambed group reset billing orders --to earliest
  streambed group reset billing orders --to 2024-05-01T09:30:00Z
  streambed group reset billing orders --partition 3 --to 1200 --yes`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.groupNames(), c.topicNames()),
	}
	to := placeFlag(cmd, "to", "the `place`: earliest, latest, an offset, a time, or how long ago, such as 2h")
	completeFlag(cmd, "to", "earliest", "latest")
	partitions := partitionFlag(cmd)
	force := cmd.Flags().Bool("force", false, "move an application's group forward, so that its tables never get the records between")
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !isGiven(*to) {
			return usagef("say where to with --to, such as --to earliest")
		}
		return c.resetGroup(cmd.Context(), groupReset{group: args[0], topic: args[1], partitions: *partitions, to: *to, force: *force})
	}
	return cmd
}

// A groupReset is the command line of group reset.
type groupReset struct {
	group, topic string
	partitions   []int
	to           streambed.Start
	force        bool
	// confirmed has the offsets that the user was asked about.
	confirmed command.Progress
}

func (c *cli) resetGroup(ctx context.Context, r groupReset) error {
	check := func(service *admin.Service) error { return c.confirmReset(ctx, service, &r) }
	return c.change(ctx, check, func(service *admin.Service) error {
		if err := command.ResetGroup.Call(ctx, conn(service), r.confirmed); err != nil {
			return err
		}
		g, err := service.Group(ctx, r.group)
		if err == nil {
			c.say("Reset group %s in %s. Its lag is now %d.", r.group, c.where(), g.Lag())
		}
		return err
	})
}

func (c *cli) confirmReset(ctx context.Context, service *admin.Service, r *groupReset) error {
	g, err := groupOrNew(ctx, service, r.group)
	if err == nil && !r.force {
		err = refuseAppGroup(g, "whose tables do not move with its offsets\n"+
			"To start it afresh, delete the group. To move it forward, as to pass a bad record, add --force")
	}
	if err = cmp.Or(err, refuseGroupInUse(g)); err != nil {
		return err
	}
	if g.Work != nil && g.Work.Topic != r.topic {
		return fmt.Errorf("work group %s works on topic %s, and has no place in %s; to have it handle its dead letters, use group redrive",
			r.group, g.Work.Topic, oneLine(r.topic))
	}
	t, err := findTopic(ctx, service, r.topic)
	if err != nil {
		return err
	}
	ranges, err := findRanges(ctx, service, t, r.partitions, r.to)
	if err != nil {
		return err
	}
	r.confirmed = command.Progress{Group: r.group, Topic: refTo(t)}
	offsets := committedOffsets(g)
	var again, skipped int64
	for _, to := range ranges {
		if to.From < to.Oldest {
			return fmt.Errorf("%s/%d: offset %d was removed; use %d to %d, or earliest", r.topic, to.Partition, to.From, to.Oldest, to.To)
		}
		committed, ok := offsets[topicPartition{topic: r.topic, partition: to.Partition}]
		if !ok {
			committed = command.NoOffset
		}
		r.confirmed.Unread = append(r.confirmed.Unread, command.GroupRange{Range: to, Committed: committed})
		moved := to.From - max(committed, to.Oldest)
		again += max(0, -moved)
		skipped += max(0, moved)
	}
	if again > 0 && g.Application != "" {
		return refuseAppGroup(g, "whose tables would count "+counted(again, "offset")+" twice\n"+
			"It can only move forward. To start it afresh, delete the group with --force")
	}
	if g.Work != nil { // Records after its offsets may be done, so the counts above do not hold.
		var left int64
		for _, to := range ranges {
			left += max(to.To-to.From, 0)
		}
		return c.confirm(ctx, "make work group %s handle the last %s of topic %s, done or not, and skip all before",
			r.group, counted(left, "offset"), r.topic)
	}
	return c.confirm(ctx, "make group %s read %s of topic %s again and skip %d", r.group, counted(again, "offset"), r.topic, skipped)
}

type topicPartition struct {
	topic     string
	partition int
}

// committedOffsets leaves out the partitions in which a group has no offset.
func committedOffsets(g admin.Group) map[topicPartition]int64 {
	offsets := map[topicPartition]int64{}
	for _, p := range g.Partitions {
		if p.Committed != command.NoOffset {
			offsets[topicPartition{topic: p.Topic, partition: p.Partition}] = p.Committed
		}
	}
	return offsets
}

func groupDeleteCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete GROUP",
		Short:             "Forget how far a group has come",
		Example:           "  streambed group delete billing --yes",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.groupNames()),
	}
	force := cmd.Flags().Bool("force", false, "even if the group is an application's, whose tables and changelogs then go too")
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.deleteGroup(cmd.Context(), args[0], *force) }
	return cmd
}

func (c *cli) deleteGroup(ctx context.Context, name string, force bool) error {
	var g admin.Group
	check := func(service *admin.Service) (err error) {
		g, err = service.Group(ctx, name)
		if err = cmp.Or(err, refuseGroupInUse(g)); err != nil {
			return err
		}
		if w := g.Work; w != nil {
			return c.confirm(ctx, "delete work group %s, which has yet to finish %s of %s", name, counted(w.Waiting+w.Retrying, "record"), w.Topic)
		}
		if g.Application == "" {
			topics := strings.Join(newGroupView(g).Topics, ", ")
			return c.confirm(ctx, "delete group %s, with its offsets in %s", name, cmp.Or(topics, "no topic"))
		}
		if !force {
			return refuseAppGroup(g, "whose tables must go with it; to delete both, add --force")
		}
		return c.confirm(ctx, "delete application %s, with its offsets, tables and changelogs", name)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		now, err := service.Group(ctx, name)
		if err != nil {
			return err
		}
		if now.Application != g.Application || !maps.Equal(committedOffsets(now), committedOffsets(g)) {
			return changedMeanwhile("the offsets of group " + name)
		}
		kind := "group"
		remove := service.DeleteGroup
		if g.Application != "" {
			kind = "application"
			remove = service.DeleteApplication
		}
		if err := c.busy("Deleting "+name, func() error { return remove(ctx, name) }); err != nil {
			return err
		}
		c.say("Deleted %s %s in %s.", kind, name, c.where())
		return nil
	})
}
