// Peers measures Streambed beside other stores and Apache Kafka, and prints the
// comparison as Markdown. It runs on Linux. README.md says how each peer is set up.
//
// rows.go lists what is measured and the targets. run.go has each job done by a
// child process, and job.go checks its answer.
package main

import (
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
	runs                                        int
	quick                                       bool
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
	flags.TextVar(&o.peers, "peers", all, "measure only the contenders that match `regexp`: ours, file, wal, bbolt, jetstream, river, kfake, kafka")
	flags.IntVar(&o.runs, "runs", 3, "samples of each contender; 0 only reports what -results holds")
	flags.BoolVar(&o.quick, "quick", false, "do a hundredth of the work, which shows only that each row runs")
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
	rows := size.rows()
	res, err := loadResults(o.resultsFile)
	if err != nil {
		return err
	}
	var failures error
	if o.runs > 0 {
		chosen, err := o.choose(rows)
		if err != nil {
			return err
		}
		if err := res.begin(o); err != nil {
			return err
		}
		failures = measureAll(ctx, o, chosen, res, progress)
		if ctx.Err() != nil {
			return failures
		}
	}
	comparisons := res.compare(rows)
	if len(comparisons) == 0 {
		return errors.Join(failures, errors.New("there are no results to report"))
	}
	if _, err := io.WriteString(out, table(comparisons)+res.setting()); err != nil || o.chartFile == "" {
		return errors.Join(failures, err)
	}
	return errors.Join(failures, os.WriteFile(o.chartFile, []byte(chart(comparisons, res.Machine)), 0o644))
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
