package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/render"
)

var completeDir = completeArgs(cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))

func backupCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIRECTORY",
		Short: "Copy the database into a new or empty directory",
		Long: `Copy the database into a new or empty directory, checking every block on the way.

The copy is a database like any other: to restore it, use it as --dir, or move the old directory
aside and the copy into its place. Retention leaves the copy alone until something is written to it.`,
		Example:           "  streambed backup /backups/monday --dir data",
		Args:              argsOfUse,
		ValidArgsFunction: completeDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.read(cmd.Context(), func(service *admin.Service) error {
				into := args[0]
				stop := c.progress(func() string { return "Backing up: " + render.Size(sizeOfFiles(into)) })
				err := service.Backup(cmd.Context(), into)
				stop()
				if err == nil {
					c.say("Backed up %s into %s.", render.Size(sizeOfFiles(into)), into)
				}
				return err
			})
		},
	}
}

// sizeOfFiles adds up the files of a directory that may be changing, or not there yet.
func sizeOfFiles(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func verifyCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:               "verify",
		Short:             "Check the whole database for damage",
		Long:              "Read the whole database, and check every checksum, record, partition and index. If any is damaged, it fails.",
		Example:           "  streambed verify --dir /backups/monday",
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.read(cmd.Context(), func(service *admin.Service) error {
				err := c.busy("Verifying", func() error { return service.Verify(cmd.Context()) })
				if err == nil {
					c.say("Found no damage.")
				}
				return err
			})
		},
	}
}

// A salvageView is a salvage's report as --json prints it.
type salvageView struct {
	Records          int64     `json:"records"`
	Damage           []string  `json:"damage"`
	Gaps             []gapView `json:"gaps"`
	StateDropped     bool      `json:"stateDropped"`
	ScheduledSuspect bool      `json:"scheduledSuspect,omitempty"`
	WorkRepeats      bool      `json:"workRepeats,omitempty"`
}

type gapView struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"` // the offset after the last
}

func salvageCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage DIRECTORY",
		Short: "Copy what is readable of a damaged database into a new directory",
		Long: `Copy all that can still be read of a damaged database into a new or empty directory, and report what could not.

The damaged one is not changed. Check the copy before you use it: a commit may be there in part, and
what was deleted or erased may be back.`,
		Example:           "  streambed salvage data-saved --dir data",
		Args:              argsOfUse,
		ValidArgsFunction: completeDir,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := c.dir()
		if err != nil {
			return err
		}
		into := args[0]
		stop := c.progress(func() string { return "Salvaging: " + render.Size(sizeOfFiles(into)) })
		report, err := streambed.Salvage(cmd.Context(), from, into)
		stop()
		if err != nil {
			return openError(from, err)
		}
		view := salvageView{
			Records: report.Records, StateDropped: report.StateDropped, ScheduledSuspect: report.ScheduledSuspect,
			WorkRepeats: report.WorkRepeats,
			Damage:      mapped(report.Damage, func(err error) string { return inCommandWords.Replace(err.Error()) }),
			Gaps:        mapped(report.Gaps, func(g streambed.Gap) gapView { return gapView(g) }),
		}
		if *asJSON {
			return printJSON(c.stdout, view)
		}
		return c.printSalvage(view, into)
	}
	return cmd
}

func (c *cli) printSalvage(v salvageView, into string) error {
	g := newGrid(c.stdout)
	for _, damage := range v.Damage {
		g.row("damaged", damage)
	}
	for _, gap := range v.Gaps {
		g.row("may be lost", gap.Topic+"/"+itoa(gap.Partition)+": offsets "+itoa(gap.From)+" to "+itoa(gap.To-1))
	}
	if v.ScheduledSuspect {
		g.row("may be wrong", "scheduled messages, if there were any: some may be lost, and some may be appended again")
	}
	if v.WorkRepeats {
		g.row("may repeat", "the records of each work group from its oldest unacknowledged one on")
	}
	if v.StateDropped {
		g.row("left out", "the tables of all applications, which must reprocess their input")
	}
	err := g.flush()
	c.say("Salvaged %s into %s.", counted(v.Records, "record"), into)
	if len(v.Damage) == 0 {
		c.say("Found no damage, so the copy has everything.")
	}
	return err
}
