package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

// A statsView is the database as --json prints it. It leaves out the counts that begin when the
// database is opened, so that it is the same whether or not a program has it open.
type statsView struct {
	DiskBytes   int64 `json:"diskBytes"`
	RecordBytes int64 `json:"recordBytes"`
	Offsets     int64 `json:"offsets"`
	// DirtyOffsets is how many compaction has yet to cover.
	DirtyOffsets int64             `json:"dirtyOffsets"`
	Topics       []topicView       `json:"topics"`
	Groups       []groupView       `json:"groups"`
	Holders      []jsonview.Holder `json:"holders"`
	// Transactions are those that Kafka clients have open.
	Transactions []jsonview.Transaction `json:"transactions,omitempty"`
	// Fault is why the program that has the database open refuses writes, if it does.
	Fault string `json:"fault,omitempty"`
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			view, err := viewOfStats(cmd.Context(), service)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(c.stdout, view)
			}
			return c.printStats(view)
		})
	}
	return cmd
}

func viewOfStats(ctx context.Context, service *admin.Service) (statsView, error) {
	stats, err := service.Stats(ctx)
	if err != nil {
		return statsView{}, err
	}
	groups, err := service.Groups(ctx)
	if err != nil {
		return statsView{}, err
	}
	v := statsView{
		DiskBytes: stats.DiskBytes,
		Topics:    []topicView{},
		Groups:    mapped(groups, newGroupView),
		Holders:   mapped(stats.Holders, jsonview.HolderOf),

		Transactions: mapped(stats.Transactions, jsonview.TransactionOf),
	}
	if stats.Err != nil {
		v.Fault = inCommandWords.Replace(stats.Err.Error())
	}
	for _, t := range stats.Topics {
		topic := newTopicView(t)
		v.Topics = append(v.Topics, topic)
		v.RecordBytes += topic.Bytes
		v.Offsets += topic.Offsets
		v.DirtyOffsets += t.Cleaner.DirtyOffsets
	}
	return v, nil
}

func (c *cli) printStats(v statsView) error {
	g := newGrid(c.stdout)
	g.row("size on disk", render.Size(v.DiskBytes))
	g.row("size of records", render.Size(v.RecordBytes))
	g.row("offsets", itoa(v.Offsets))
	g.row("yet to compact", itoa(v.DirtyOffsets))
	g.row("topics", itoa(len(v.Topics)))
	g.row("groups", itoa(len(v.Groups)))
	if v.Fault != "" {
		g.row("refuses writes", v.Fault)
	}
	err := g.flush()
	if err == nil && len(v.Topics) > 0 {
		fmt.Fprintln(c.stdout)
		err = printTopics(c.stdout, v.Topics)
	}
	if err == nil && len(v.Groups) > 0 {
		fmt.Fprintln(c.stdout)
		err = printGroups(c.stdout, v.Groups)
	}
	if err == nil && len(v.Transactions) > 0 {
		fmt.Fprintln(c.stdout)
		err = printTransactions(c.stdout, v.Transactions)
	}
	if err != nil {
		return err
	}
	return c.printHolders(v.Holders)
}
