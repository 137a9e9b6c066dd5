package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
)

func eraseCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase TOPIC KEY",
		Short: "Remove a key from a topic, its applications and the files",
		Long: `Remove a key's records and scheduled messages, and all that applications keep of them under that key:
rows, index entries, buffered records, changelogs, dead letters and output records. None of the
database's files holds any of that afterwards.

It lists what it erased, the stores that it left stale because their application was not running, and
what it could not reach, such as a total under another key. It does not reach backups. If it is
interrupted, run it again.`,
		Example: `  streambed erase orders ada
  streambed erase visits '["ada",42]' --yes`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	c.yesFlag(cmd)
	evenIfShared := cmd.Flags().Bool("even-if-shared", false, "also erase the key where it may have data from other topics, as after a merge")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.erase(cmd.Context(), args[0], args[1], *evenIfShared)
	}
	return cmd
}

func (c *cli) erase(ctx context.Context, topic, key string, evenIfShared bool) error {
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
		if err != nil {
			return err
		}
		return c.confirmErasure(ctx, topic, key, found)
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		var reports []streambed.ErasureReport
		for _, encoded := range found.Encodings {
			err := c.busy("Erasing", func() error {
				report, err := command.Erase.Call(ctx, conn(service), command.Erasure{Topic: ref, Key: encoded, EvenIfShared: evenIfShared})
				reports = append(reports, report)
				return err
			})
			if err != nil {
				return err
			}
		}
		return c.printErasure(topic, key, reports)
	})
}

// confirmErasure asks unless there can be nothing to lose. A table's row and a dead letter outlast the topic's records.
func (c *cli) confirmErasure(ctx context.Context, topic, key string, found command.FoundKey) error {
	var elsewhere string
	if found.HasDeadLetters {
		elsewhere += ", and the dead letters that work groups have of that key"
	}
	if found.HasApplications {
		elsewhere += ", and what applications keep under that key"
	}
	if found.Records == 0 && elsewhere == "" {
		return nil
	}
	return c.confirm(ctx, "erase %s with key %s from topic %s%s", counted(found.Records, "record"), key, topic, elsewhere)
}

// printErasure has a report for each encoding of the key.
func (c *cli) printErasure(topic, key string, reports []streambed.ErasureReport) error {
	var records int64 // a program may have written more since they were counted
	var lines [][3]string
	add := func(outcome string, place streambed.Place, detail string) {
		if line := [3]string{outcome, place.String(), detail}; place.Removed > 0 || !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, report := range reports {
		records += report.Records
		for _, place := range report.Erased {
			add("erased", place, itoa(place.Removed)+" removed")
		}
		for _, place := range report.Stale {
			add("stale", place, place.Reason)
		}
		for _, place := range report.Unreached {
			add("not reached", place, place.Reason)
		}
	}
	if records == 0 {
		c.say("Topic %s in %s has no record with key %s.", topic, c.where(), key)
	} else {
		c.say("Erased %s from topic %s in %s.", counted(records, "record"), topic, c.where())
	}
	g := newGrid(c.stdout)
	for _, line := range lines {
		g.row(line[:]...)
	}
	return g.flush()
}
