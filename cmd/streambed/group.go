package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

func groupCommand(c *cli) *cobra.Command {
	return family("group", "List, describe, reset and delete consumer groups",
		groupListCommand(c), groupDescribeCommand(c), groupResetCommand(c), groupDeleteCommand(c))
}

// A groupView is a group as --json prints it. It has no members, since this
// process has the database to itself.
type groupView struct {
	Name string `json:"name"`
	// App is the application whose offsets these are, if any.
	App        string         `json:"app,omitempty"`
	Topics     []string       `json:"topics"`
	Lag        int64          `json:"lag"`
	Partitions []progressView `json:"partitions"`
}

type progressView struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Committed *int64 `json:"committed"` // null if there is none
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
}

func newGroupView(db *streambed.DB, info streambed.GroupInfo) (groupView, error) {
	v := groupView{Name: info.Name, Lag: info.Lag()}
	owned, err := apps.Owns(access.Engine(db), info.Name)
	if owned {
		v.App = info.Name
	}
	v.Topics = slices.Compact(mapped(info.Partitions, func(p streambed.GroupPartition) string { return p.Topic }))
	v.Partitions = mapped(info.Partitions, func(p streambed.GroupPartition) progressView {
		progress := progressView{Topic: p.Topic, Partition: p.Partition, End: p.End, Lag: p.Lag}
		if p.Committed >= 0 {
			progress.Committed = &p.Committed
		}
		return progress
	})
	return v, err
}

func viewOfGroup(db *streambed.DB, name string) (groupView, error) {
	info, err := db.DescribeGroup(name)
	if err != nil {
		return groupView{}, err
	}
	return newGroupView(db, info)
}

func viewsOfGroups(db *streambed.DB) ([]groupView, error) {
	infos, err := db.Groups()
	views := make([]groupView, len(infos))
	for i := 0; i < len(infos) && err == nil; i++ {
		views[i], err = newGroupView(db, infos[i])
	}
	return views, err
}

// refuseAppGroup fails for the group of an application, with a message that why completes.
func refuseAppGroup(db *streambed.DB, name, why string) error {
	owned, err := apps.Owns(access.Engine(db), name)
	if owned {
		return fmt.Errorf("group %s belongs to the streams application %[1]s, %s", oneLine(name), why)
	}
	return err
}

// forceFlag gives cmd the flag --force, and returns a check that without it refuses an application's group.
func forceFlag(cmd *cobra.Command) func(db *streambed.DB, name string) error {
	force := cmd.Flags().Bool("force", false, "move an application's group forward, so that its tables never get the records between")
	return func(db *streambed.DB, name string) error {
		if *force {
			return nil
		}
		return refuseAppGroup(db, name, "whose tables do not move with its offsets\n"+
			"To start it afresh, delete the group. To move it forward, as to pass a bad record, add --force")
	}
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
	cmd.RunE = func(*cobra.Command, []string) error {
		return c.read(func(db *streambed.DB) error {
			views, err := viewsOfGroups(db)
			switch {
			case err != nil:
				return err
			case *asJSON:
				return printJSON(c.stdout, views)
			case len(views) == 0:
				c.say("There are no groups.")
				return nil
			}
			return printGroups(c.stdout, views)
		})
	}
	return cmd
}

func printGroups(w io.Writer, groups []groupView) error {
	g := newGrid(w, "GROUP", "LAG", "TOPICS", "NOTES")
	for _, v := range groups {
		note := ""
		if v.App != "" {
			note = "application"
		}
		g.row(v.Name, itoa(v.Lag), strings.Join(v.Topics, ", "), note)
	}
	return g.flush()
}

func groupDescribeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe GROUP",
		Short:             "Show how far a group has come in each partition",
		Long:              "Show how far a group has come in each partition. COMMITTED is the next offset that it reads.",
		Example:           "  streambed group describe billing",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.groupNames()),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return c.read(func(db *streambed.DB) error {
			view, err := viewOfGroup(db, args[0])
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(c.stdout, view)
			}
			g := newGrid(c.stdout, "TOPIC", "PARTITION", "COMMITTED", "END", "LAG")
			for _, p := range view.Partitions {
				committed := ""
				if p.Committed != nil {
					committed = itoa(*p.Committed)
				}
				g.row(p.Topic, itoa(p.Partition), committed, itoa(p.End), itoa(p.Lag))
			}
			return g.flush()
		})
	}
	return cmd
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
	mayChange := forceFlag(cmd)
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		name := args[0]
		topic := args[1]
		if !to.given() {
			return usagef("say where to with --to, such as --to earliest")
		}
		return c.change(func(db *streambed.DB) error {
			if err := mayChange(db, name); err != nil {
				return err
			}
			return c.confirmReset(ctx, db, name, topic, *partitions, *to)
		}, func(db *streambed.DB) error {
			if err := db.ResetGroup(ctx, name, topic, to.Start, *partitions...); err != nil {
				return err
			}
			info, err := db.DescribeGroup(name)
			if err == nil {
				c.say("Reset group %s in %s. Its lag is now %d.", name, c.where(), info.Lag())
			}
			return err
		})
	}
	return cmd
}

func (c *cli) confirmReset(ctx context.Context, db *streambed.DB, name, topic string, partitions []int, to place) error {
	if err := group.ValidateName(name); err != nil {
		return err
	}
	t, err := findTopic(db, topic)
	if err != nil {
		return err
	}
	spans, err := spansFrom(ctx, t, partitions, to)
	if err != nil {
		return err
	}
	var again, skipped int64
	for _, s := range spans {
		if s.from < s.start {
			return fmt.Errorf("%s/%d: offset %d was removed; use %d to %d, or earliest", topic, s.partition, s.from, s.start, s.end)
		}
		committed, _ := access.Engine(db).Groups().Committed(name, t, s.partition)
		moved := s.from - max(committed, s.start)
		again = again + max(0, -moved)
		skipped = skipped + max(0, moved)
	}
	if again > 0 {
		err := refuseAppGroup(db, name, "whose tables would count "+counted(again, "offset")+" twice\n"+
			"It can only move forward. To start it afresh, delete the group with --force")
		if err != nil {
			return err
		}
	}
	return c.confirm(ctx, "make group %s read %s of topic %s again and skip %d", name, counted(again, "offset"), topic, skipped)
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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		name := args[0]
		var ofApp bool
		return c.change(func(db *streambed.DB) (err error) {
			if ofApp, err = apps.Owns(access.Engine(db), name); err != nil {
				return err
			} else if ofApp && *force {
				return c.confirm(ctx, "delete application %s, with its offsets, tables and changelogs", name)
			}
			view, err := viewOfGroup(db, name)
			if err = cmp.Or(refuseAppGroup(db, name, "whose tables must go with it; to delete both, add --force"), err); err != nil {
				return err
			}
			return c.confirm(ctx, "delete group %s, with its offsets in %s", name, cmp.Or(strings.Join(view.Topics, ", "), "no topic"))
		}, func(db *streambed.DB) error {
			if ofApp {
				return c.deleteApp(ctx, db, name)
			}
			if err := db.DeleteGroup(ctx, name); err != nil {
				return err
			}
			c.say("Deleted group %s in %s.", name, c.where())
			return nil
		})
	}
	return cmd
}

// deleteApp removes an application, and frees the space of its tables and changelogs.
func (c *cli) deleteApp(ctx context.Context, db *streambed.DB, name string) error {
	s := access.Engine(db).Store()
	catalog, err := layout.LoadCatalog(s, name)
	if err != nil {
		return err
	}
	topics := logOf(db).Topics()
	if err := streams.Reset(ctx, db, name); err != nil {
		return err
	}
	c.say("Deleted application %s in %s.", name, c.where())
	return c.reclaim(ctx, func(ctx context.Context) error {
		state := layout.AppPrefix(catalog.ID)
		err := s.Reclaim(ctx, state, store.After(state))
		for _, t := range topics {
			if err == nil && t.Err() != nil { // it was deleted
				err = t.Reclaim(ctx)
			}
		}
		return err
	})
}
