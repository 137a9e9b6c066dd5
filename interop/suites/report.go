package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// A status is how a test ended. The first three are test2json's names.
type status string

const (
	passed     status = "pass"
	failed     status = "fail"
	skipped    status = "skip"
	unfinished status = "unfinished" // the process ended first
)

// A result is that of one test or subtest.
type result struct {
	name   string
	status status
	output []string // what it logged
}

// readResults reads test2json's events, and returns the results that count, by name.
// A test with subtests counts through them, and itself only if it went wrong when none of them did.
func (s suite) readResults(events io.Reader) ([]result, error) {
	byName := map[string]*result{}
	for _, name := range s.tests {
		byName[name] = &result{name: name, status: unfinished}
	}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var event struct{ Action, Test, Output string }
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		if event.Test == "" {
			continue
		}
		if byName[event.Test] == nil {
			byName[event.Test] = &result{name: event.Test, status: unfinished}
		}
		r := byName[event.Test]
		line := strings.TrimSpace(event.Output)
		switch action := status(event.Action); {
		case action == passed || action == failed || action == skipped:
			r.status = action
		case line != "" && !strings.HasPrefix(line, "=== ") && !strings.HasPrefix(line, "--- "):
			r.output = append(r.output, line)
		}
	}

	var results []result
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		hasSubtests, subtestWentWrong := false, false
		isParent := slices.Contains(s.tests, name) || slices.Contains(s.nested, name)
		for _, other := range byName {
			if isParent && strings.HasPrefix(other.name, name+"/") {
				hasSubtests = true
				subtestWentWrong = subtestWentWrong || other.wentWrong()
			}
		}
		if r := byName[name]; !hasSubtests || r.wentWrong() && !subtestWentWrong {
			results = append(results, *r)
		}
	}
	return results, nil
}

func (r result) wentWrong() bool { return r.status == failed || r.status == unfinished }

// report prints an outcome. It returns an error if a test did not pass and the suite has no reason for that.
func (s suite) report(w io.Writer, o outcome) error {
	const shownLines = 8
	count := map[status]int{}
	unexpected := 0
	for _, r := range o.results {
		count[r.status]++
		why := s.whyNot(r.name)
		switch {
		case r.status == passed && why == "":
			fmt.Fprintf(w, "pass  %s\n", r.name)
		case r.status == passed:
			fmt.Fprintf(w, "pass  %s, though it is listed as one that does not\n", r.name)
		case why != "" && r.status != unfinished:
			fmt.Fprintf(w, "%s  %s, as expected: %s\n", r.status, r.name, why)
		default:
			unexpected++
			fmt.Fprintf(w, "%s  %s\n", strings.ToUpper(string(r.status)), r.name)
			for _, line := range r.output[max(0, len(r.output)-shownLines):] {
				fmt.Fprintf(w, "        %.300s\n", line)
			}
		}
	}
	if !s.partial {
		s.printLeftOut(w, o.all)
	}
	fmt.Fprintf(w, "%s: %d of %d passed; %d failed, %d were skipped, %d did not finish\n",
		s.name, count[passed], len(o.results), count[failed], count[skipped], count[unfinished])

	switch {
	case count[unfinished] > 0 && o.exit != nil:
		return fmt.Errorf("the tests' process ended early (%w); %s.log has its panic or timeout", o.exit, s.name)
	case unexpected > 0:
		return fmt.Errorf("%d of the tests that should pass did not", unexpected)
	case o.exit != nil && count[failed] == 0:
		return fmt.Errorf("no test failed, but their process did: %w", o.exit)
	}
	return nil
}

func (s suite) whyNot(test string) string {
	for _, r := range s.cannot {
		if slices.Contains(r.tests, test) {
			return r.why
		}
	}
	return ""
}

func (s suite) printLeftOut(w io.Writer, all []string) {
	for _, r := range s.leftOut {
		fmt.Fprintf(w, "left out, as %s: %s\n", r.why, strings.Join(r.tests, " "))
	}
	named := append(testsOf(s.leftOut), s.tests...)
	rest := slices.DeleteFunc(slices.Clone(all), func(test string) bool { return slices.Contains(named, test) })
	fmt.Fprintf(w, "left out, as they use no broker: the package's other %d tests\n", len(rest))
}
