package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
)

// workNote sums a work group up for a listing.
func workNote(w *jsonview.Work) string {
	note := fmt.Sprintf("work group: %d waiting, %d running, %d retrying, %d dead", w.Waiting, w.Running, w.Retrying, w.Dead)
	if age := w.OldestAge(); age != "" {
		note += ", oldest " + age
	}
	if !w.Active {
		note = "stopped " + note
	}
	return note
}

// printWork begins the description of a work group.
func (c *cli) printWork(group string, w *jsonview.Work) error {
	if w == nil {
		return nil
	}
	state := "stopped"
	if w.Active {
		state = "active"
	}
	g := newGrid(c.stdout)
	g.row("work group", state)
	g.row("waiting", itoa(w.Waiting))
	g.row("running", itoa(w.Running))
	g.row("retrying", itoa(w.Retrying))
	g.row("dead", itoa(w.Dead))
	g.row("age of oldest", w.OldestAge())
	if err := g.flush(); err != nil {
		return err
	}
	if w.Dead > 0 {
		c.say("Its dead letters are in topic %s. To drive them again: %s", w.DeadLetters, c.suggest("group redrive", []string{group}))
	}
	_, err := fmt.Fprintln(c.stdout)
	return err
}

func groupRedriveCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive GROUP",
		Short: "Have a work group handle its dead letters again",
		Long: `Have a work group handle its dead letters again, each with all its attempts. A group that is
stopped does so when it next runs. The topic's other readers see no record twice.

The letters are in the topic GROUP-dead-letters. To discard them instead, trim that topic.`,
		Example: `  streambed consume mailer-dead-letters
  streambed group redrive mailer --yes`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.groupNames()),
	}
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.redrive(cmd.Context(), args[0]) }
	return cmd
}

func (c *cli) redrive(ctx context.Context, name string) error {
	var work *jsonview.Work
	check := func(service *admin.Service) error {
		g, err := service.Group(ctx, name)
		if err != nil {
			return err
		}
		work = jsonview.WorkOf(g.Work)
		switch {
		case work == nil:
			return fmt.Errorf("group %s is not a work group, so it has no dead letters; to have it read records again, use group reset", oneLine(name))
		case work.Dead == 0:
			return nil
		}
		return c.confirm(ctx, "have work group %s handle %s again", name, counted(work.Dead, "dead letter"))
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		if work.Dead == 0 { // and nobody was asked
			c.say("Work group %s has no dead letters.", name)
			return nil
		}
		count, err := service.Redrive(ctx, name)
		if err != nil {
			return err
		}
		c.say("Gave %s back to work group %s in %s.", counted(count, "dead letter"), name, c.where())
		if !work.Active {
			c.say("The group is stopped, and handles them when it next runs.")
		}
		return nil
	})
}
