package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
)

// A statsView is the database as --json prints it. It leaves out what counts from
// the open, which would be zero.
type statsView struct {
	DiskBytes   int64 `json:"diskBytes"`
	RecordBytes int64 `json:"recordBytes"`
	Offsets     int64 `json:"offsets"`
	// DirtyOffsets is how many compaction has yet to cover.
	DirtyOffsets int64        `json:"dirtyOffsets"`
	Topics       []topicView  `json:"topics"`
	Groups       []groupView  `json:"groups"`
	Holders      []holderView `json:"holders"`
}

func statsCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "stats",
		Short:             "Show the database's size, topics and groups, and who holds compaction back",
		Example:           "  streambed stats --json | jq .diskBytes",
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return c.read(func(db *streambed.DB) error {
			stats, err := db.Stats()
			if err != nil {
				return err
			}
			v := statsView{DiskBytes: stats.DiskBytes, Topics: []topicView{}, Holders: mapped(stats.Holders, newHolderView)}
			if v.Groups, err = viewsOfGroups(db); err != nil {
				return err
			}
			for _, t := range stats.Topics {
				topic := newTopicView(t.TopicInfo)
				v.Topics = append(v.Topics, topic)
				v.RecordBytes += topic.Bytes
				v.Offsets += topic.Offsets
				v.DirtyOffsets += t.Cleaner.DirtyOffsets
			}
			if *asJSON {
				return printJSON(c.stdout, v)
			}
			return c.printStats(v)
		})
	}
	return cmd
}

func (c *cli) printStats(v statsView) error {
	g := newGrid(c.stdout)
	g.row("size on disk", formatSize(v.DiskBytes))
	g.row("size of records", formatSize(v.RecordBytes))
	g.row("offsets", itoa(v.Offsets))
	g.row("yet to compact", itoa(v.DirtyOffsets))
	g.row("topics", itoa(len(v.Topics)))
	g.row("groups", itoa(len(v.Groups)))
	err := g.flush()
	if err == nil && len(v.Topics) > 0 {
		fmt.Fprintln(c.stdout)
		err = printTopics(c.stdout, v.Topics)
	}
	if err == nil && len(v.Groups) > 0 {
		fmt.Fprintln(c.stdout)
		err = printGroups(c.stdout, v.Groups)
	}
	if err != nil {
		return err
	}
	return c.printHolders(v.Holders)
}
