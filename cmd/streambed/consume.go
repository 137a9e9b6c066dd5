package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
)

// A consumeRun is one run of consume. A field is nil if its flag was not given.
type consumeRun struct {
	*cli
	topic, format       string
	partitions          *[]int
	offset, count, last *int64
	since, until        *time.Time
	key, group          *string
	all, follow         bool
}

func consumeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's values, one a line, up to its present end, in the order in which they were written.
With --follow it then waits for more. That needs a program that has the database open and lets the
command in, such as 'streambed serve --kafka'.

Values are decoded as the topic's codec allows, so msgpack shows as JSON. A tombstone is null, and
binary data is base64:... With --format records each line is a JSON object with all of a record,
which 'streambed produce --format records' loads without loss.

A group commits what was printed, once a file has been synced. A pipe takes lines that its reader may
never read, so into a pipe a group needs --count, or --all if the reader takes every line.`,
		Example: `  streambed consume orders --last 10
  streambed consume orders --last 0 --follow
  streambed consume orders --key ada --since 2024-05-01
  streambed consume orders --partition 3 --offset 1200 --count 5
  streambed consume orders --group export >> orders.jsonl
  streambed consume orders --group archive --all | gzip >> orders.jsonl.gz
  streambed consume orders --format records | streambed produce orders --format records --dir copy`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames()),
	}
	run := &consumeRun{cli: c, partitions: partitionFlag(cmd)}
	flags := cmd.Flags()
	flags.Func("offset", "begin at this `offset` of one partition", optional(&run.offset, parseCount))
	flags.Func("since", "only records stamped at this `time` or later, such as 2024-05-01T09:30:00Z, or 15m for that long ago",
		optional(&run.since, parseInstant))
	flags.Func("until", "only records stamped before this `time`", optional(&run.until, parseInstant))
	flags.FuncP("key", "k", "only records with this `key`", optional(&run.key, parseText))
	flags.FuncP("group", "g", "go on from this `group`'s offsets, and commit what was printed", optional(&run.group, parseText))
	flags.FuncP("count", "n", "stop after this `number` of records", optional(&run.count, parseCount))
	flags.BoolVar(&run.all, "all", false, "with --group into a pipe: its reader takes every line, so commit them all")
	flags.Func("last", "only the last `number` of records", optional(&run.last, parseCount))
	flags.BoolVarP(&run.follow, "follow", "f", false, "wait for more records, until interrupted or the program closes the database")
	flags.StringVar(&run.format, "format", "values", "what to print: values, or whole records as JSON Lines")
	completeFlag(cmd, "format", "values", "records")
	must(cmd.RegisterFlagCompletionFunc("group", c.groupNames()))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run.topic = args[0]
		if err := run.checkFlags(cmd); err != nil {
			return err
		}
		return run.start(cmd.Context())
	}
	return cmd
}

func parseText(text string) (string, error) { return text, nil }

// optional parses a flag into a pointer, which stays nil if the flag is not given.
func optional[T any](into **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*into = &value
		return err
	}
}

func (c *consumeRun) checkFlags(cmd *cobra.Command) error {
	if c.format != "values" && c.format != "records" {
		return usagef("there is no format %q; use values or records", c.format)
	}
	if c.follow && c.until != nil {
		return usagef("a record of any time may still be written, so --follow could never stop at --until; give one of them")
	}
	return c.checkGroupFlags(cmd)
}

// start reaches the database in the way that the flags need, and prints its records.
func (c *consumeRun) start(ctx context.Context) error {
	check := func(service *admin.Service) error { return c.checkGroup(ctx, service) }
	consume := func(service *admin.Service) error { return c.consume(ctx, service) }
	switch {
	case c.follow:
		return c.dial(ctx, func(service *admin.Service) error {
			if err := check(service); err != nil {
				return err
			}
			return consume(service)
		})
	case c.group != nil:
		return c.change(ctx, check, consume)
	}
	return c.read(ctx, consume)
}

func (c *consumeRun) consume(ctx context.Context, service *admin.Service) error {
	t, err := findTopic(ctx, service, c.topic)
	if err != nil {
		return err
	}
	query := command.ReadQuery{Topic: refTo(t), Filter: c.filter(), Last: c.last, Follow: c.follow, NewPartitions: len(*c.partitions) == 0}
	var group *groupReader // nil without --group
	if c.group == nil {
		query.Ranges, err = c.findRanges(ctx, service, t)
	} else {
		group, query.Ranges, err = c.resumeGroup(ctx, service, t)
	}
	if err != nil {
		return err
	}
	query.Commits = group != nil
	out := newPrinter(c.stdout, c.format == "records")
	if modeOf(c.stdout).IsRegular() { // the other end of a pipe may be using the terminal
		defer c.progress(func() string { return counted(out.printed.Load(), "record") })()
	}
	// settle delivers what has been printed, and then commits it.
	settle := func() error {
		if err := out.flush(); err != nil {
			return err // there is no telling what the reader got, so nothing is committed
		}
		if group == nil {
			return nil
		}
		return group.commit(ctx, out.takeProgress())
	}
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	defer c.whenReaderLeaves(ctx, stopReading)()
	readErr, settleErr := c.print(command.Read.Call(reading, conn(service), query), out, settle)
	if readErr != nil && reading.Err() != nil {
		readErr = reading.Err()
	}
	if settleErr == nil {
		settleErr = settle() // what was printed before an interruption or a damaged record counts too
	}
	if isClosedPipe(settleErr) || errors.Is(settleErr, context.Canceled) {
		return settleErr
	}
	return errors.Join(c.explainEnd(readErr), settleErr)
}

// whenReaderLeaves calls left if the reader of a follower's pipe leaves before stop is called.
// On a quiet topic there is no write that would show it.
func (c *consumeRun) whenReaderLeaves(ctx context.Context, left func()) (stop func()) {
	f, ok := fileOf(c.stdout)
	if !ok || !c.follow || !isPipe(f) {
		return func() {}
	}
	return inBackground(ctx, func(ctx context.Context) {
		if waitForReaderToLeave(ctx, f) {
			left()
		}
	})
}

func (c *consumeRun) filter() command.Filter {
	f := command.Filter{Key: c.key}
	if c.since != nil {
		f.SinceMillis = new(c.since.UnixMilli())
	}
	if c.until != nil {
		f.UntilMillis = new(c.until.UnixMilli())
	}
	return f
}

// findRanges returns the offsets that the flags choose, and says which of them are gone.
func (c *consumeRun) findRanges(ctx context.Context, service *admin.Service, t admin.Topic) ([]command.Range, error) {
	from := streambed.Earliest()
	if c.offset != nil {
		from = streambed.AtOffset(*c.offset)
	} else if c.since != nil {
		from = streambed.AtTime(*c.since)
	}
	ranges, err := findRanges(ctx, service, t, *c.partitions, from)
	for _, r := range ranges {
		if r.From < r.Oldest {
			c.say("%s/%d: offsets %d to %d were removed; beginning at %d.", c.topic, r.Partition, r.From, r.Oldest-1, r.Oldest)
		}
	}
	return ranges, err
}

var errCutShort = errors.New("the program that had the database open has closed it, and not every record was printed")

// print prints records until there are no more, or --count is reached. It calls settle whenever
// a follower has caught up, and stops if that fails. It also does before it leaves the loop,
// since a program that is closing waits for the commit only until then.
func (c *consumeRun) print(events iter.Seq2[command.Event, error], out *printer, settle func() error) (readErr, settleErr error) {
	for event, err := range events {
		switch {
		case err != nil:
			return err, nil
		case event.Layout != nil:
			out.setLayout(*event.Layout)
		case event.Record != nil:
			settleErr = out.print(event.Partition, event.Record)
		case event.Last && !event.CaughtUp:
			return errCutShort, settle()
		case event.Last:
			settleErr = settle()
			if c.follow {
				c.say("The program that had the database open has closed it.")
			}
			return nil, settleErr
		case event.CaughtUp:
			settleErr = settle()
		}
		if settleErr != nil {
			return nil, settleErr
		}
		if c.count != nil && out.printed.Load() == *c.count {
			return nil, settle()
		}
	}
	return nil, nil
}

// explainEnd returns nil if a follower was interrupted, which is how it is meant to end.
func (c *consumeRun) explainEnd(err error) error {
	switch {
	case c.follow && errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, streambed.ErrClosed):
		return fmt.Errorf("%w\nThere may be records that were not printed", err)
	}
	return err
}
