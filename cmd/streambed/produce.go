package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata" // for --zone, where the system has no zones
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/ground/timetext"
)

// A loader is one run of produce.
type loader struct {
	*cli
	topic              string
	opts               load.Options
	settings           *topicSettings
	again, repartition bool
	keepPartitions     bool
	resumeAfter        *int64 // nil unless the flag is given

	in *loadInput
	// taken counts the records given to the writer, and keyless those that --key found no key in.
	taken   atomic.Int64
	keyless int64
	// loaded counts the records that this run has committed.
	loaded int64
}

func produceCommand(c *cli) *cobra.Command {
	l := &loader{cli: c}
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Load a file or standard input into a topic",
		Long: `Load a file or standard input into a topic, which is created if need be.

It reads lines, CSV, TSV, a JSON array, JSON Lines, or a dump by 'consume --format records', 'kcat -J' or
'rpk topic consume', gzipped or not. A row of CSV or TSV becomes a JSON object of strings.

The topic remembers how far it has loaded each file, by its path. After an interruption or a bad line, run
the same command again: it carries on, and loads nothing twice. Nothing is remembered of standard input.`,
		Example: `  streambed produce flights flights.json --key origin --time date
  streambed produce orders orders.csv.gz --key customer --time placed --time-format dmy --zone Europe/Paris
  tail -f app.log | streambed produce logs --format lines
  streambed consume orders --dir old --format records | streambed produce orders --dir new --format records`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames(), cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)),
		RunE: func(cmd *cobra.Command, args []string) error {
			l.topic = args[0]
			if len(args) == 1 {
				return l.run(cmd.Context(), "-")
			}
			return l.run(cmd.Context(), args[1])
		},
	}
	o := &l.opts
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar((*string)(&o.Format), "format", "",
		"the input's `format`: "+strings.Join(load.Formats, ", ")+" (default by extension, or content)")
	flags.StringVarP(&o.Key, "key", "k", "", "the `field` that holds the key; a path such as user.id reaches into JSON")
	flags.StringVar(&o.Time, "time", "", "the `field` that holds the timestamp (default the present time)")
	flags.StringVar(&o.TimeFormat, "time-format", "", "the `form` of unclear times: "+strings.Join(timetext.Formats, ", "))
	flags.Func("zone", "the `zone` of times that name none, such as Europe/Paris, Local or +02:00 (default UTC)", l.setZone)
	flags.BoolVar(&l.again, "again", false, "load the whole file, though it was loaded before")
	flags.Func("resume-after", "take this `number` of the first records as loaded, and load the rest", optional(&l.resumeAfter, parseCount))
	flags.StringVar(&o.Encoding, "encoding", "",
		"the `name` of the text's encoding, such as windows-1252 (default UTF-8, or by its byte-order mark)")
	flags.Func("comment", "skip the lines that begin with this `character`; none says that there are no comments", l.setComment)
	flags.StringVar(&o.Array, "array", "", "the `field` of a JSON object that holds the records, such as features or data.items")
	flags.Func("delimiter", "the `character` between a table's fields (default comma, semicolon, tab or |, as found)", l.setDelimiter)
	flags.IntVar(&o.HeaderLine, "header-line", 0, "the `line` of a table's header (default the first below any title)")
	flags.StringSliceVar(&o.Columns, "columns", nil, "the `names` of the columns of a table without a header")
	flags.StringVar(&o.Quotes, "quotes", "", "the `meaning` of a table's quotes: csv if they enclose fields, none if they are text")
	flags.BoolVar(&o.PadRows, "pad-rows", false, "take the fields that a short row lacks as empty")
	flags.StringVar(&o.Totals, "totals", "", "the `action` for a row that adds up those above it: skip or keep (default stop)")
	flags.BoolVar(&l.repartition, "repartition", false, "with --format records, place records by key, not in their old partitions")
	flags.BoolVar(&l.keepPartitions, "keep-partitions", false, "with --format records, keep the old partitions though keys hash to others")
	l.settings = settingsFlags(cmd)
	completeFlag(cmd, "format", load.Formats...)
	completeFlag(cmd, "time-format", timetext.Formats...)
	completeFlag(cmd, "quotes", load.QuotesChoices...)
	completeFlag(cmd, "totals", load.TotalsChoices...)
	return cmd
}

func (l *loader) setZone(name string) (err error) {
	if t, err := time.Parse("-07:00", name); err == nil {
		_, offset := t.Zone()
		l.opts.Zone = time.FixedZone(name, offset)
		return nil
	}
	if l.opts.Zone, err = time.LoadLocation(name); err != nil {
		return errors.New("use a name such as Europe/Paris or Local, or an offset such as +02:00")
	}
	return nil
}

func (l *loader) setDelimiter(text string) error {
	if text == `\t` || text == "tab" {
		text = "\t"
	}
	if utf8.RuneCountInString(text) != 1 {
		return errors.New(`use one character, or "tab"`)
	}
	l.opts.Delimiter, _ = utf8.DecodeRuneInString(text)
	return nil
}

func (l *loader) setComment(text string) error {
	switch {
	case text == "none":
		l.opts.Comment = load.NoComments
	case utf8.RuneCountInString(text) == 1:
		l.opts.Comment, _ = utf8.DecodeRuneInString(text)
	default:
		return errors.New(`use one character, such as '#', or "none"`)
	}
	return nil
}

func (l *loader) run(ctx context.Context, path string) (err error) {
	if err := l.opts.Check(); err != nil {
		return usageError{err}
	}
	if l.repartition && l.opts.Format != load.Records {
		return usagef("--repartition goes with --format records; other formats are always placed by key")
	}
	if l.keepPartitions && (l.repartition || l.opts.Format != load.Records) {
		return usagef("--keep-partitions goes with --format records, and not with --repartition")
	}
	if l.again && l.resumeAfter != nil {
		return usagef("--again loads all of a file, and --resume-after a part; give one of them")
	}
	if _, err := l.dir(); err != nil {
		return err
	}
	if l.in, err = l.openInput(path, l.opts); err != nil {
		return err
	}
	defer l.in.close()
	// The first record is read first, so that a file that cannot be read creates nothing.
	if err := l.in.start(ctx); err != nil {
		return l.stopped(err)
	}
	return l.write(ctx, openOrCreate, func(service *admin.Service) error { return l.load(ctx, service) })
}

func (l *loader) load(ctx context.Context, service *admin.Service) error {
	target, err := l.openTarget(ctx, service)
	if err != nil {
		return l.stopped(err)
	}
	if l.in.atEnd() {
		l.say("Loaded 0 records into %s: %s has none.", l.topic, l.in.name)
		return nil
	}
	var resumed int64
	if l.in.isFile {
		resumed, err = l.loadFile(ctx, target)
	} else {
		resumed, err = l.loadStream(ctx, target)
	}
	if err != nil {
		return fmt.Errorf("%w%s", l.stopped(err), l.adviceAfter(err, resumed+l.loaded))
	}
	if l.loaded == 0 {
		l.say("Loaded 0 records: %s already has the %s of %s; --again loads them a second time.",
			l.topic, counted(resumed, "record"), l.in.name)
		return nil
	}
	l.say("Loaded %s into %s, as %s.", counted(l.loaded, "record"), l.topic, l.in.reader.Format())
	l.sayWhatWasAssumed(target)
	return nil
}

// sayWhatWasAssumed ends a load with what only the user can tell to be right.
func (l *loader) sayWhatWasAssumed(target *loadTarget) {
	if line, names := l.in.reader.Header(); line > 0 {
		l.say("Line %d was taken for the header, with the columns %s; --columns names those of a table without one.", line, names)
	}
	if flag := l.in.reader.ArrayFlag(); flag != "" {
		l.say("That record is the whole input. To load each element of the array inside it, give %s --again.", flag)
	}
	if target.guessedPartitions {
		l.say("The dump does not say how many partitions its topic had, so %s has the %d that its records need. "+
			"If there were more, add them with 'streambed topic alter --partitions' before anything else is written.", l.topic, target.partitions)
	}
	if l.keyless > 0 {
		l.say("%s had no key, since %s was empty.", counted(l.keyless, "record"), l.opts.Key)
	}
}

// stopped adds to an error what was loaded before it.
func (l *loader) stopped(err error) error {
	if l.loaded == 0 && l.in.reader != nil && l.in.reader.ArrayFlag() != "" && errors.As(err, new(*load.Error)) {
		err = fmt.Errorf("%w\nIf the records are the elements of the array inside it, give %s", err, l.in.reader.ArrayFlag())
	}
	return fmt.Errorf("%s: %w\nLoaded %s into %s", l.in.name, err, counted(l.loaded, "record"), l.topic)
}

// adviceAfter returns the line that says how to go on after err, when the topic has some of the records.
func (l *loader) adviceAfter(err error, records int64) string {
	interrupted := errors.Is(err, context.Canceled)
	switch {
	case errors.Is(err, remote.ErrNoAnswer) && !l.in.isFile:
		return "\nTo carry on, see how many the topic has, send all of the input again and give that number as --resume-after"
	case records == 0, interrupted && !l.in.isFile:
		return ""
	case interrupted:
		return "\nTo carry on from there, run the command again"
	case l.in.isFile:
		return "\nTo carry on from there, put that right and run the command again"
	}
	return "\nTo carry on from there, put that right, send all of the input again and add --resume-after " + itoa(records)
}

// loadStream loads input that cannot be read twice. Each record is sent as soon as it is read.
func (l *loader) loadStream(ctx context.Context, target *loadTarget) (resumed int64, err error) {
	if l.resumeAfter != nil {
		resumed = *l.resumeAfter
	}
	if err := l.in.skipLoaded(resumed); err != nil {
		return 0, err
	}
	target.writer = target.newWriter(ctx, "", 0)
	target.writer.onFailure = l.in.reader.Close // so that a load which waits for input ends too
	if !isTerminal(l.in.stream) {               // or it would draw over what is being typed
		defer l.progress(l.status)()
	}
	for l.in.err == nil && err == nil {
		err = l.send(ctx, target, l.in.record, 0)
		if err == nil {
			l.in.advance()
		}
	}
	return resumed, l.finish(target, err)
}

// send gives a record to the target's writer. The mark is zero unless the input is a file.
func (l *loader) send(ctx context.Context, target *loadTarget, r load.Record, mark loadMark) error {
	m, err := l.message(ctx, target, r)
	if errors.Is(err, context.Canceled) {
		return err
	}
	if err != nil {
		return &load.Error{Line: r.Line, Err: err}
	}
	if err := target.writer.add(&m, r.Line, mark); err != nil {
		return err
	}
	l.taken.Add(1)
	if r.Key == nil && l.opts.Key != "" {
		l.keyless++
	}
	return nil
}

// finish commits what was taken, and returns why the load ended early, if it did.
func (l *loader) finish(target *loadTarget, err error) error {
	if err == nil && !errors.Is(l.in.err, io.EOF) {
		err = l.in.err
	}
	var failure error
	l.loaded, failure = target.writer.flush()
	return cmp.Or(failure, err) // the writer's failure is at an earlier record
}

func (l *loader) status() string {
	return "Loading " + l.in.name + ": " + counted(l.taken.Load(), "record") + ", " + l.in.share()
}
