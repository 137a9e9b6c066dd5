package main

import (
	"bufio"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/cmd/streambed/internal/records"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/log"
)

// A consumption is one run of consume. A nil field's flag was not given.
type consumption struct {
	*cli
	topic, format       string
	partitions          *[]int
	offset, count, last *int64
	since, until        *time.Time
	key, group          *string
	all                 bool
}

func consumeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, up to its present end",
		Long: `Print a topic's values, one a line, up to its present end. Each partition keeps its order,
and partitions are merged by commit and then by time.

Values are decoded as the topic's codec allows, so msgpack shows as JSON. A tombstone is null, and
binary data is base64:... With --format records each line is a JSON object with all of a record,
which 'streambed produce --format records' loads without loss.

A group commits what was printed, once a file has been synced. A pipe takes lines that its reader may
never read, so into a pipe a group needs --count, or --all if the reader takes every line.`,
		Example: `  streambed consume orders --last 10
  streambed consume orders --key ada --since 2024-05-01
  streambed consume orders --partition 3 --offset 1200 --count 5
  streambed consume orders --group export >> orders.jsonl
  streambed consume orders --group archive --all | gzip >> orders.jsonl.gz
  streambed consume orders --format records | streambed produce orders --format records --dir copy`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	run := &consumption{cli: c, partitions: partitionFlag(cmd)}
	flags := cmd.Flags()
	flags.Func("offset", "begin at this `offset` of one partition", optional(&run.offset, parseCount))
	flags.Func("since", "only records stamped at this `time` or later, such as 2024-05-01T09:30:00Z, or 15m for that long ago",
		optional(&run.since, parseInstant))
	flags.Func("until", "only records stamped before this `time`", optional(&run.until, parseInstant))
	flags.FuncP("key", "k", "only records with this `key`", optional(&run.key, asItIs))
	flags.FuncP("group", "g", "go on from this `group`'s offsets, and commit what was printed", optional(&run.group, asItIs))
	flags.FuncP("count", "n", "stop after this `number` of records", optional(&run.count, parseCount))
	flags.BoolVar(&run.all, "all", false, "with --group into a pipe: its reader takes every line, so commit them all")
	flags.Func("last", "only the last `number` of records", optional(&run.last, parseCount))
	flags.StringVar(&run.format, "format", "values", "what to print: values, or whole records as JSON Lines")
	completeFlag(cmd, "format", "values", "records")
	must(cmd.RegisterFlagCompletionFunc("group", c.groupNames()))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run.topic = args[0]
		if run.format != "values" && run.format != "records" {
			return usagef("there is no format %q; use values or records", run.format)
		}
		if err := run.checkGroupFlags(cmd); err != nil {
			return err
		}
		if run.group == nil {
			return c.read(func(db *streambed.DB) error { return run.consume(cmd.Context(), db) })
		}
		return c.change(run.checkGroup, func(db *streambed.DB) error { return run.consume(cmd.Context(), db) })
	}
	return cmd
}

func asItIs(text string) (string, error) { return text, nil }

// optional is for a flag whose zero value differs from its absence.
func optional[T any](into **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*into = &value
		return err
	}
}

func (c *consumption) consume(ctx context.Context, db *streambed.DB) error {
	t, err := findTopic(db, c.topic)
	if err != nil {
		return err
	}
	s, spans, err := c.plan(ctx, db, t)
	if err != nil {
		return err
	}
	out := c.newPrinter(t)
	if modeOf(c.stdout).IsRegular() { // the other end of a pipe may be using the terminal
		defer c.progress(func() string { return counted(out.printed.Load(), "record") })()
	}
	err = c.print(ctx, s, spans, out)
	if writeErr := out.w.Flush(); writeErr != nil {
		return writeErr // there is no telling what the reader got, so nothing is committed
	}
	if c.group == nil {
		return err
	}
	if ctx.Err() != nil && isPipe(c.stdout) {
		return ctx.Err() // the signal may have ended the reader too, with lines still in the pipe
	}
	// What was printed before an interruption or a damaged record counts too.
	return errors.Join(err, c.commit(context.WithoutCancel(ctx), access.Engine(db), t, out.next))
}

// plan turns the flags into which records pass, and where to look for them.
func (c *consumption) plan(ctx context.Context, db *streambed.DB, t *topiclog.Topic) (*scan, []span, error) {
	s := newScan(t)
	from := earliest
	if c.since != nil {
		s.since, from = c.since.UnixMilli(), place{streambed.AtTime(*c.since)}
	}
	if c.until != nil {
		s.until = c.until.UnixMilli()
	}
	if c.offset != nil {
		from = place{streambed.AtOffset(*c.offset)}
	}
	if c.key != nil {
		if err := s.onlyKey(ctx, *c.key); err != nil {
			return nil, nil, err
		}
	}
	spans, err := spansFrom(ctx, t, *c.partitions, from)
	if err != nil {
		return nil, nil, err
	}
	if c.group != nil {
		return s, spans, c.resume(access.Engine(db).Groups(), t, spans)
	}
	for _, in := range spans {
		if in.from < in.start {
			c.say("%s/%d: offsets %d to %d were removed; beginning at %d.", c.topic, in.partition, in.from, in.start-1, in.start)
		}
	}
	return s, spans, nil
}

func (c *consumption) print(ctx context.Context, s *scan, spans []span, out *printer) error {
	skip, left := int64(0), int64(math.MaxInt64)
	if c.count != nil {
		left = *c.count
	}
	if c.last != nil {
		// The last of all are among the last of each partition.
		skip = -*c.last
		for i := range spans {
			found, err := s.tail(ctx, &spans[i], *c.last)
			if err != nil {
				return err
			}
			skip += found
		}
	}
	if left == 0 {
		return nil
	}
	return s.merge(ctx, spans, func(partition int, r *log.Record) bool {
		if skip > 0 {
			skip--
			return true
		}
		left--
		return out.print(partition, r) && left > 0
	})
}

// A printer writes records as lines.
type printer struct {
	w        *bufio.Writer
	topic    records.Topic
	whole    bool
	terminal bool
	line     []byte
	next     []int64 // by partition, the offset after the last that was printed, or zero
	printed  atomic.Int64
}

func (c *consumption) newPrinter(t *topiclog.Topic) *printer {
	p := &printer{
		w: bufio.NewWriterSize(allOrNothing{c.stdout}, 64<<10), whole: c.format == "records", terminal: isTerminal(c.stdout),
		next: make([]int64, t.Partitions()),
	}
	p.topic.Codecs.Key, p.topic.Codecs.Value = t.Codecs()
	p.topic.Partitions = t.Partitions()
	return p
}

// print reports whether the output still works. If not, flushing it gives the error.
func (p *printer) print(partition int, r *log.Record) bool {
	if p.whole {
		p.line = p.topic.Append(p.line[:0], partition, &r.Entry)
	} else {
		p.line = appendValue(p.line[:0], render.Show(p.topic.Codecs.Value, r.Value))
	}
	if p.terminal {
		p.line = append(p.line[:0], render.Safe(string(p.line))...)
	}
	p.line = append(p.line, '\n')
	p.next[partition] = r.Offset + 1
	p.printed.Add(1)
	if len(p.line) > p.w.Available() && p.w.Flush() != nil { // so that every write ends with a record
		return false
	}
	_, err := p.w.Write(p.line)
	return err == nil
}

func appendValue(dst []byte, value render.Shown) []byte {
	switch value.Kind {
	case render.Null:
		return append(dst, "null"...)
	case render.Binary:
		dst = append(dst, "base64:"...)
	}
	return append(dst, value.Text...)
}
