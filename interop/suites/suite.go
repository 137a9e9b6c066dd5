package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A suite is one client's own tests.
//
// Only the tests that it lists are run, and only at its version. Each was read first, to
// see that it dials nothing but the cluster's ports or a server that it starts itself.
type suite struct {
	name, pkg, version string

	plainPort, saslPort int               // zero takes a free one
	users               map[string]string // of the SASL port
	env                 func(c *cluster) []string

	tests   []string // top-level
	nested  []string // subtests with subtests; names do not show that, as "range/848" is only a sibling of "range"
	partial bool     // tests has been narrowed by a flag
	leftOut []reason // tests and subtests that dial another address, or would end the run
	cannot  []reason // tests and subtests that are run, and are known not to pass
}

// A reason is why some tests are left out or do not pass.
type reason struct {
	why   string
	tests []string
}

// An outcome is what running a suite gave.
type outcome struct {
	results []result
	all     []string // every top-level test of the package
	exit    error    // of the tests' process
}

// run runs the tests against a new database. Their output is left in logDir.
func (s suite) run(ctx context.Context, logDir string, timeout time.Duration) (_ outcome, err error) {
	scratch, err := os.MkdirTemp("", "streambed-"+s.name+"-")
	if err != nil {
		return outcome{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	log, err := os.Create(filepath.Join(logDir, s.name+".log"))
	if err != nil {
		return outcome{}, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	c, err := startCluster(s, filepath.Join(scratch, "data"), log)
	if err != nil {
		return outcome{}, err
	}
	defer func() { err = errors.Join(err, c.close()) }()

	binary := filepath.Join(scratch, "tests")
	source, err := s.build(ctx, binary)
	if err != nil {
		return outcome{}, err
	}
	all, err := output(exec.CommandContext(ctx, binary, "-test.list", "^Test"))
	if err != nil {
		return outcome{}, err
	}

	var printed bytes.Buffer
	tests := exec.CommandContext(ctx, binary, s.flags(timeout)...)
	tests.Dir = source
	tests.Env = append(withoutSettings(os.Environ()), s.env(c)...)
	tests.Stdout = &printed
	tests.Stderr = log
	exit := tests.Run()
	if err := errors.Join(ctx.Err(), os.WriteFile(filepath.Join(logDir, s.name+".out"), printed.Bytes(), 0o600)); err != nil {
		return outcome{}, err
	}

	convert := exec.CommandContext(ctx, "go", "tool", "test2json")
	convert.Stdin = &printed
	events, err := output(convert)
	if err != nil {
		return outcome{}, err
	}
	results, err := s.readResults(strings.NewReader(events))
	return outcome{results: results, all: strings.Fields(all), exit: exit}, err
}

// build compiles the tests, and returns the directory of their source.
func (s suite) build(ctx context.Context, binary string) (source string, _ error) {
	listed, err := output(exec.CommandContext(ctx, "go", "list", "-f", "{{.Module.Version}} {{.Dir}}", s.pkg))
	if err != nil {
		return "", err
	}
	version, source, _ := strings.Cut(strings.TrimSpace(listed), " ")
	if version != s.version {
		return "", fmt.Errorf("go.mod has version %s, but the tests were read at %s; "+
			"check which addresses the new ones dial, and update the suite", version, s.version)
	}
	_, err = output(exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-o", binary, s.pkg))
	return source, err
}

func (s suite) flags(timeout time.Duration) []string {
	// The tests mostly wait, so more of them run at once than there may be cores.
	flags := []string{"-test.v=test2json", "-test.parallel=8", "-test.timeout=" + timeout.String(), "-test.run=" + exactly(s.tests)}
	if leftOut := testsOf(s.leftOut); len(leftOut) > 0 {
		flags = append(flags, "-test.skip="+exactly(leftOut))
	}
	return flags
}

// exactly returns a pattern, as package testing reads them, for these tests and no others.
func exactly(tests []string) string {
	var patterns []string
	for _, test := range tests {
		patterns = append(patterns, "^"+strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^")+"$")
	}
	return strings.Join(patterns, "|")
}

func testsOf(reasons []reason) (tests []string) {
	for _, r := range reasons {
		tests = append(tests, r.tests...)
	}
	return tests
}

// withoutSettings drops the variables that the suites read, which could send them to another broker.
func withoutSettings(env []string) []string {
	return slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, "KGO_") || strings.HasPrefix(v, "KAFKA_") })
}

func output(cmd *exec.Cmd) (string, error) {
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaint)
	}
	return string(out), nil
}
