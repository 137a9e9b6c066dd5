// Peers measures Streambed beside other stores, Apache Kafka and Apache Flink, and prints
// the comparison as Markdown. It runs on Linux. README.md says how each peer is set up.
//
// rows.go lists what is measured and the targets. run.go has each job done by a
// child process, and job.go checks its answer.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

type options struct {
	only, peers                                 regexp.Regexp
	runs, events                                int
	quick, resume                               bool
	merge                                       []string
	dataDir, resultsFile, chartFile, cpuProfile string
}

func main() {
	serveIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, parse(os.Args[1:]), os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options) {
	flags := flag.NewFlagSet("peers", flag.ExitOnError)
	all := regexp.MustCompile("")
	flags.TextVar(&o.only, "only", all, "measure only the rows that match `regexp`")
	flags.TextVar(&o.peers, "peers", all, "measure only the contenders that match `regexp`: ours, file, wal, bbolt, jetstream, river, kfake, kafka, flink")
	flags.IntVar(&o.runs, "runs", 3, "samples of each contender; 0 only reports what -results holds")
	flags.BoolVar(&o.quick, "quick", false, "do a hundredth of the work, which shows only that each row runs")
	flags.IntVar(&o.events, "events", 0, "run NEXMark on so many events; 0 means 10 million, or a hundredth of that with -quick")
	flags.BoolVar(&o.resume, "resume", false, "skip the rows for which -results has all the samples")
	flags.Func("merge", "first add the results in another `file` to -results; may be repeated", func(file string) error {
		o.merge = append(o.merge, file)
		return nil
	})
	flags.StringVar(&o.dataDir, "dir", os.TempDir(), "keep data under `directory`, on the disk to be measured")
	flags.StringVar(&o.resultsFile, "results", "", "keep the samples in a JSON `file`, replacing only those measured again")
	flags.StringVar(&o.chartFile, "chart", "", "draw the ratios in an SVG `file`")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "profile our last sample into `file`; a variant such as ours-10x adds its suffix")
	_ = flags.Parse(args) // it exits on an error
	return o
}

func run(ctx context.Context, o options, out, progress io.Writer) error {
	size := full
	if o.quick {
		size = quick
	}
	o.events = cmp.Or(o.events, size.of(nexmarkEvents))
	rows := size.rows(o.events)
	res, err := o.gather()
	if err != nil {
		return err
	}
	var failures error
	if o.runs > 0 {
		chosen, err := o.choose(rows)
		if err != nil {
			return err
		}
		if chosen, err = o.begin(chosen, res); err != nil {
			return err
		}
		failures = measureAll(ctx, o, chosen, res, progress)
		if ctx.Err() != nil {
			return failures
		}
	}
	for _, r := range rows {
		failures = errors.Join(failures, res.disagreement(r.name))
	}
	comparisons := res.compare(rows)
	if len(comparisons) == 0 {
		return errors.Join(failures, errors.New("there are no results to report"))
	}
	if _, err := io.WriteString(out, table(comparisons)+res.setting()); err != nil || o.chartFile == "" {
		return errors.Join(failures, err)
	}
	return errors.Join(failures, os.WriteFile(o.chartFile, []byte(chart(comparisons, res.machines())), 0o644))
}

// gather returns the results so far, with those that are to be merged.
func (o options) gather() (*results, error) {
	if o.resume && o.resultsFile == "" {
		return nil, errors.New("-resume needs -results, to know what has been measured")
	}
	res, err := loadResults(o.resultsFile)
	if err != nil || len(o.merge) == 0 {
		return res, err
	}
	for _, file := range o.merge {
		if err := res.merge(file); err != nil {
			return nil, err
		}
	}
	return res, res.save(o.resultsFile)
}

// begin readies the results for the chosen rows, and returns those that are still to be measured.
func (o options) begin(chosen []row, res *results) ([]row, error) {
	if o.events < 0 {
		return nil, fmt.Errorf("-events is %d; give a positive number", o.events)
	}
	events := 0
	if slices.ContainsFunc(chosen, func(r row) bool { return isNexmark(r.name) }) {
		events = o.events
	}
	if err := res.admit(o.quick, events); err != nil {
		return nil, err
	}
	res.noteVersions()
	if !o.resume {
		return chosen, nil
	}
	return slices.DeleteFunc(chosen, func(r row) bool {
		lacksSamples := func(c contender) bool {
			return o.peers.MatchString(c.name) && len(res.Rows[r.name][c.name].Samples) < o.runs
		}
		return !slices.ContainsFunc(r.contenders, lacksSamples) && res.disagreement(r.name) == nil
	}), nil
}

// choose returns the rows that the options leave something to measure in.
func (o options) choose(rows []row) (chosen []row, err error) {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
		if o.only.MatchString(r.name) && slices.ContainsFunc(r.contenders, func(c contender) bool { return o.peers.MatchString(c.name) }) {
			chosen = append(chosen, r)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only and -peers leave nothing to measure; the rows are %v", names)
	}
	return chosen, nil
}
