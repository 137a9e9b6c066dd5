// Command suites runs the tests that franz-go and kafka-go ship, unchanged and from
// their modules, against Streambed's Kafka listener on loopback. Run it in interop:
//
//	go run ./suites
//	go run ./suites -suite kafka-go -run 'TestConn|TestWriter'
//
// It prints the passes, each failure, and what was left out. It fails if a test does
// not pass, unless its suite gives a reason why it cannot.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

var (
	only    = flag.String("suite", "", "run only this suite: franz-go or kafka-go")
	pattern = flag.String("run", "", "run only the top-level tests whose whole names match this `regexp`")
	records = flag.Int("records", 500_000, "how many records go through each of franz-go's ETL tests")
	timeout = flag.Duration("timeout", 15*time.Minute, "how long each suite may take")
	logs    = flag.String("logs", "", "keep the tests' and the listener's output in this `directory` (default: a new temporary one)")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "suites:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if flag.NArg() > 0 || *records < 1 {
		return errors.New("it takes no arguments, and -records must be positive; see -help")
	}
	chosen, err := choose([]suite{franzGo(*records), kafkaGo()}, *only, *pattern)
	if err != nil {
		return err
	}
	dir := *logs
	if dir == "" {
		dir, err = os.MkdirTemp("", "streambed-suites-")
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	fmt.Println("The output of the tests and of the listener is in", dir)

	var failures []error
	for _, s := range chosen {
		fmt.Printf("\n== %s %s\n", s.name, s.version)
		outcome, err := s.run(ctx, dir, *timeout)
		if err == nil {
			err = s.report(os.Stdout, outcome)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return errors.Join(failures...)
}

// choose narrows the suites to one name and to the tests that match, where these are given.
// A pattern can only take tests from a suite's list, and never add one.
func choose(suites []suite, name, pattern string) ([]suite, error) {
	matches, err := regexp.Compile("^(" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var chosen []suite
	for _, s := range suites {
		if pattern != "" {
			s.tests = slices.DeleteFunc(slices.Clone(s.tests), func(test string) bool { return !matches.MatchString(test) })
			s.partial = true
		}
		if len(s.tests) > 0 && (name == "" || name == s.name) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no test matches -suite and -run; franzgo.go and kafkago.go list the tests")
	}
	return chosen, nil
}
