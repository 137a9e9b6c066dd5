package crashtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// orderVariable makes the test binary a child, which lives one life.
const orderVariable = "STREAMBED_CRASHTEST_ORDER"

type order struct {
	Root string
	Plan plan
}

func TestMain(m *testing.M) {
	text, isChild := os.LookupEnv(orderVariable)
	if !isChild {
		os.Exit(m.Run())
	}
	if err := obey(text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// obey writes each fact to the parent's pipe, with nothing buffered in between.
func obey(text string) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	w := &reporter{hear: func(f fact) {
		if err := out.Encode(f); err != nil {
			panic(err)
		}
	}}
	return errors.Join(live(context.Background(), site{root: o.Root}, o.Plan, w)...)
}

// A deadline is when a child is killed: some facts into a phase, and then some time
// later, since Open and Close report nothing.
type deadline struct {
	phase string
	facts int
	delay time.Duration
}

var latestDeadlines = []deadline{
	{opening, 1, 15 * time.Millisecond},
	{working, 800, time.Millisecond},
	{working, 800, time.Millisecond},
	{working, 800, time.Millisecond},
	{backingUp, 1, 20 * time.Millisecond},
	{closing, 1, 3 * time.Millisecond},
}

func TestKills(t *testing.T) {
	newSite := func() site { return site{root: t.TempDir()} }
	copied := site{root: filepath.Join(t.TempDir(), "copy")}
	runChains(t, "kills", *kills, newSite, func(c *chain, p plan) (string, error) {
		d := pick(c.random, latestDeadlines...)
		d.facts = c.random.IntN(d.facts)
		d.delay = time.Duration(c.random.Int64N(int64(d.delay)))
		p.Backup = p.Backup || d.phase == backingUp
		facts, err := runChild(t.Context(), order{c.site.root, p}, d)
		if err != nil {
			return "", err
		}
		// The checker gets a copy, so that the next life has to recover too.
		if err := errors.Join(os.RemoveAll(copied.root), os.CopyFS(copied.root, os.DirFS(c.site.root))); err != nil {
			return "", err
		}
		if err := c.settle(t.Context(), copied, p, facts); err != nil {
			return "", fmt.Errorf("%w\nthe process was killed at %+v", err, d)
		}
		return lastPhase(facts), nil
	})
}

// runChild returns what a child reported before it was killed, or ended.
func runChild(ctx context.Context, o order, d deadline) ([]fact, error) {
	text, err := json.Marshal(o)
	self, selfErr := os.Executable()
	var complaints bytes.Buffer
	child := exec.CommandContext(ctx, self)
	child.Env = append(os.Environ(), orderVariable+"="+string(text))
	child.Stderr = &complaints
	pipe, pipeErr := child.StdoutPipe()
	if err := errors.Join(err, selfErr, pipeErr); err != nil {
		return nil, err
	}
	if err := child.Start(); err != nil {
		return nil, err
	}
	kill := sync.OnceFunc(func() {
		time.AfterFunc(d.delay, func() { _ = child.Process.Kill() }) // fails only if the child has ended
	})
	facts, err := listen(pipe, d, kill)
	if ending := child.Wait(); complaints.Len() > 0 {
		return nil, fmt.Errorf("the child failed (%v): %s", ending, &complaints)
	}
	return facts, err
}

func listen(pipe io.Reader, d deadline, kill func()) (facts []fact, _ error) {
	decoder := json.NewDecoder(pipe)
	due := -1
	for {
		var f fact
		if err := decoder.Decode(&f); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return facts, nil
		} else if err != nil {
			kill()
			return nil, err
		}
		if f.Kind == entered && f.Name == d.phase {
			due = len(facts) + d.facts
		}
		if len(facts) == due {
			kill()
		}
		facts = append(facts, f)
	}
}

// lastPhase returns nothing for a life that came to its end.
func lastPhase(facts []fact) (phase string) {
	for _, f := range facts {
		switch {
		case f.Kind == backedUp:
			phase = working
		case f.Kind == entered && f.Name == closed:
			return ""
		case f.Kind == entered:
			phase = f.Name
		}
	}
	return phase
}
