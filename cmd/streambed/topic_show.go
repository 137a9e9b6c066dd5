package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

// A topicView is a topic as --json prints it.
type topicView struct {
	Name       string `json:"name"`
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	// Mirror marks a pulled copy, which refuses writes.
	Mirror bool `json:"mirror"`
	// Owner is the application whose changelog or dead letters the topic is, if any.
	Owner string `json:"owner,omitempty"`
	// Offsets is the number of records, unless compaction or erasing has left gaps.
	Offsets    int64                `json:"offsets"`
	Bytes      int64                `json:"bytes"`
	Settings   jsonview.Settings    `json:"settings"`
	Partitions []jsonview.Partition `json:"partitions"`
	// Scheduled is left out if no message is.
	Scheduled *jsonview.Scheduled `json:"scheduled,omitempty"`
	// Holders is left out of lists of topics.
	Holders []jsonview.Holder `json:"holders,omitzero"`

	config streambed.TopicConfig
}

func newTopicView(info streambed.TopicStats) topicView {
	v := topicView{
		Name: info.Name, KeyCodec: info.KeyCodec, ValueCodec: info.ValueCodec, Mirror: info.Mirror, Owner: info.Owner,
		Settings: jsonview.SettingsOf(info.Config), Partitions: jsonview.PartitionsOf(info.Partitions), config: info.Config,
		Scheduled: viewOfScheduled(info.Scheduled),
	}
	for _, p := range info.Partitions {
		v.Offsets += p.End - p.Start
		v.Bytes += p.Bytes
	}
	return v
}

func formatLimit[N time.Duration | int64](limit N, format func(N) string) string {
	if limit == streambed.Forever {
		return "forever"
	}
	return format(limit)
}

// keeps says in a few words which records a topic keeps.
func keeps(s streambed.TopicConfig) string {
	var limits []string
	if s.Compact {
		limits = append(limits, "latest by key")
	}
	if s.RetainFor != streambed.Forever {
		limits = append(limits, formatDuration(s.RetainFor))
	}
	if s.RetainBytes != streambed.Forever {
		limits = append(limits, render.Size(s.RetainBytes))
	}
	if limits == nil {
		return "everything"
	}
	return strings.Join(limits, ", ")
}

func topicListCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the topics",
		Long:  "List the topics. OFFSETS is the number of records, unless compaction or erasing has left gaps.",
		Example: `  streambed topic list
  streambed topic list --json | jq -r '.[].name'`,
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			topics, err := service.Topics(cmd.Context())
			if err != nil {
				return err
			}
			views := mapped(topics, func(t admin.Topic) topicView { return newTopicView(t.TopicStats) })
			if *asJSON {
				return printJSON(c.stdout, views)
			}
			if len(views) == 0 {
				c.say("There are no topics.")
				return nil
			}
			return printTopics(c.stdout, views)
		})
	}
	return cmd
}

func printTopics(w io.Writer, topics []topicView) error {
	g := newGrid(w, "TOPIC", "PARTITIONS", "OFFSETS", "SIZE", "KEYS", "VALUES", "KEEPS", "NOTES")
	for _, t := range topics {
		var notes []string
		if t.Mirror {
			notes = append(notes, "mirror")
		}
		if t.Owner != "" {
			notes = append(notes, "of application "+t.Owner)
		}
		note := strings.Join(append(notes, scheduledNotes(t.Scheduled)...), "; ")
		g.row(t.Name, itoa(len(t.Partitions)), itoa(t.Offsets), render.Size(t.Bytes), t.KeyCodec, t.ValueCodec, keeps(t.config), note)
	}
	return g.flush()
}

func topicDescribeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's codecs, settings and partitions",
		Example:           "  streambed topic describe orders",
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.read(cmd.Context(), func(service *admin.Service) error {
			t, err := findTopic(cmd.Context(), service, args[0])
			if err != nil {
				return err
			}
			view := newTopicView(t.TopicStats)
			view.Holders = mapped(t.Holders, jsonview.HolderOf)
			if *asJSON {
				return printJSON(c.stdout, view)
			}
			if err := printTopic(c.stdout, view); err != nil {
				return err
			}
			return c.printHolders(view.Holders)
		})
	}
	return cmd
}

func printTopic(w io.Writer, t topicView) error {
	g := newGrid(w)
	s := t.config
	g.row("topic", t.Name)
	if t.Mirror {
		g.row("mirror", "refuses writes until it is promoted")
	}
	if t.Owner != "" {
		g.row("owner", "application "+t.Owner)
	}
	g.row("key codec", t.KeyCodec)
	g.row("value codec", t.ValueCodec)
	g.row("offsets", itoa(t.Offsets))
	g.row("size", render.Size(t.Bytes))
	addScheduledRows(g, t.Scheduled)
	g.row("partitions", itoa(len(t.Partitions)))
	g.row("compact", strconv.FormatBool(s.Compact))
	g.row("index-keys", strconv.FormatBool(s.IndexKeys))
	g.row("retain-for", formatLimit(s.RetainFor, formatDuration))
	g.row("retain-bytes", formatLimit(s.RetainBytes, render.Size))
	g.row("retain-tombstones-for", formatLimit(s.RetainTombstonesFor, formatDuration))
	g.row("min-compaction-lag", formatDuration(s.MinCompactionLag))
	g.row("max-compaction-lag", formatLimit(s.MaxCompactionLag, formatDuration))
	g.row("min-dirty-ratio", fmt.Sprint(s.MinDirtyRatio))
	g.row("compression", string(s.Compression))
	g.row("arrival-time", strconv.FormatBool(s.ArrivalTime))
	g.row("max-time-behind", formatLimit(s.MaxTimeBehind, formatDuration))
	g.row("max-time-ahead", formatLimit(s.MaxTimeAhead, formatDuration))
	g.row("max-record-bytes", render.Size(int64(s.MaxRecordBytes)))
	g.row()
	g.row("PARTITION", "START", "END", "SIZE")
	for _, p := range t.Partitions {
		g.row(itoa(p.Partition), itoa(p.Start), itoa(p.End), render.Size(p.Bytes))
	}
	return g.flush()
}
