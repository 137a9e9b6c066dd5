package main

import (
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

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/cmd/streambed/internal/load"
)

// A loader is one run of produce.
type loader struct {
	*cli
	topic              string
	opts               load.Options
	settings           *topicSettings
	again, repartition bool

	in *loadInput
	// taken counts the records given to the producer, and keyless those that --key found no key in.
	taken   atomic.Int64
	keyless int64
}

func produceCommand(c *cli) *cobra.Command {
	l := &loader{cli: c}
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Load a file or standard input into a topic",
		Long: `Load a file or standard input into a topic, which is created if need be.

It reads lines, CSV, TSV, a JSON array, JSON Lines, or the output of 'consume --format records', gzipped or
not. A row of CSV or TSV becomes a JSON object of strings.

The topic remembers how far it has loaded a file of each name. After an interruption or a bad line, run the
same command again: it carries on, and loads nothing twice. Standard input is always loaded whole.`,
		Example: `  streambed produce flights flights.json --key origin --time date
  streambed produce orders orders.csv.gz --key customer --time placed --time-format dmy --zone Europe/Paris
  tail -f app.log | streambed produce logs --format lines
  streambed consume orders --dir old --format records | streambed produce orders --dir new --format records`,
		Args:              argsOfUse,
		ValidArgsFunction: completeArgs(c.topicNames(), cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)),
		RunE: func(cmd *cobra.Command, args []string) error {
			l.topic = args[0]
			return l.run(cmd.Context(), append(args, "-")[1])
		},
	}
	o, flags := &l.opts, cmd.Flags()
	flags.SortFlags = false
	flags.StringVar((*string)(&o.Format), "format", "",
		"the input's `format`: "+strings.Join(load.Formats, ", ")+" (default by extension, or content)")
	flags.StringVarP(&o.Key, "key", "k", "", "the `field` that holds the key; a path such as user.id reaches into JSON")
	flags.StringVar(&o.Time, "time", "", "the `field` that holds the timestamp (default the present time)")
	flags.StringVar(&o.TimeFormat, "time-format", "", "the `form` of unclear times: "+strings.Join(load.TimeFormats, ", "))
	flags.Func("zone", "the `zone` of times that name none, such as Europe/Paris, Local or +02:00 (default UTC)", l.setZone)
	flags.BoolVar(&l.again, "again", false, "load the whole file, though one of its name was loaded before")
	flags.StringVar(&o.Encoding, "encoding", "", "the `name` of the text's encoding (default UTF-8, UTF-16 or Windows-1252, as found)")
	flags.Func("delimiter", "the `character` between a table's fields (default comma, semicolon, tab or |, as found)", l.setDelimiter)
	flags.IntVar(&o.HeaderLine, "header-line", 0, "the `line` of a table's header (default the first below any title)")
	flags.StringSliceVar(&o.Columns, "columns", nil, "the `names` of the columns of a table without a header")
	flags.BoolVar(&o.PadRows, "pad-rows", false, "take the fields that a short row lacks as empty")
	flags.BoolVar(&l.repartition, "repartition", false, "with --format records, place records by key, not in their old partitions")
	l.settings = settingsFlags(cmd)
	completeFlag(cmd, "format", load.Formats...)
	completeFlag(cmd, "time-format", load.TimeFormats...)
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

func (l *loader) run(ctx context.Context, path string) (err error) {
	if err := l.opts.Check(); err != nil {
		return usageError{err}
	}
	if l.repartition && l.opts.Format != load.Records {
		return usagef("--repartition goes with --format records; other formats are always placed by key")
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
		return l.stopped(err, 0)
	}
	return l.create(nil, func(db *streambed.DB) error { return l.load(ctx, db) })
}

func (l *loader) load(ctx context.Context, db *streambed.DB) error {
	target, err := l.openTarget(ctx, db)
	if err != nil {
		return l.stopped(err, 0)
	}
	if l.in.atEnd() {
		l.say("Loaded 0 records into %s: %s has none.", l.topic, l.in.name)
		return nil
	}
	before := target.written()
	var resumed int64
	if l.in.isFile {
		resumed, err = l.loadFile(ctx, target)
	} else {
		err = l.loadStream(ctx, target)
	}
	loaded := target.written() - before
	switch {
	case errors.Is(err, context.Canceled) && l.in.isFile && resumed+loaded > 0:
		return fmt.Errorf("%w\nTo carry on from there, run the command again", l.stopped(err, loaded))
	case err != nil && l.in.isFile && resumed+loaded > 0:
		return fmt.Errorf("%w\nTo carry on from there, put that right and run the command again", l.stopped(err, loaded))
	case err != nil:
		return l.stopped(err, loaded)
	case loaded == 0:
		l.say("Loaded 0 records: %s already has the %s of %s; --again loads them a second time.",
			l.topic, counted(resumed, "record"), l.in.name)
	default:
		l.say("Loaded %s into %s, as %s.", counted(loaded, "record"), l.topic, l.in.reader.Format())
	}
	if l.keyless > 0 {
		l.say("%s had no key, since %s was empty.", counted(l.keyless, "record"), l.opts.Key)
	}
	return nil
}

// stopped adds to an error what was loaded before it.
func (l *loader) stopped(err error, loaded int64) error {
	return fmt.Errorf("%s: %w\nLoaded %s into %s", l.in.name, err, counted(loaded, "record"), l.topic)
}

// loadStream loads input that cannot be read twice. Each record is sent as soon as it is read.
func (l *loader) loadStream(ctx context.Context, target *loadTarget) (err error) {
	p, err := target.producer("")
	if err != nil {
		return err
	}
	if !isTerminal(l.in.stream) { // or it would draw over what is being typed
		defer l.progress(l.status)()
	}
	for l.in.err == nil && err == nil {
		var m rawMessage
		if m, err = l.message(ctx, target, l.in.record); err == nil {
			_, err = p.Enqueue(ctx, m)
		}
		if err = l.sent(l.in.record, err); err == nil {
			l.in.advance()
		}
	}
	return l.finish(p, err)
}

// inLoadWords rewords the producer's refusals of a record.
var inLoadWords = strings.NewReplacer(
	" (message 0 of the batch)", "",
	"leave Message.To unset", "load into a topic with as many partitions as the old one, or give --repartition",
)

// sent counts a record that the producer took, or else gives its error the line.
func (l *loader) sent(r load.Record, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	} else if err != nil {
		return &load.Error{Line: r.Line, Err: errors.New(inLoadWords.Replace(err.Error()))}
	}
	if l.taken.Add(1); r.Key == nil && l.opts.Key != "" {
		l.keyless++
	}
	return nil
}

// finish commits what was taken, and returns why the load ended early, if it did.
func (l *loader) finish(p *rawProducer, err error) error {
	if err == nil && !errors.Is(l.in.err, io.EOF) {
		err = l.in.err
	}
	if failure := p.Close(); failure != nil {
		return failure // it struck at an earlier record
	}
	return err
}

func (l *loader) status() string {
	return "Loading " + l.in.name + ": " + counted(l.taken.Load(), "record") + ", " + l.in.share()
}
