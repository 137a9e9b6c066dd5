package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/store/disktest"
)

var faultTargets = []target{
	{opening, disktest.Create, "", 6},
	{opening, disktest.Write, "", 6},
	{opening, disktest.Sync, "", 12},
	{opening, disktest.Rename, "", 1},
	{opening, disktest.Read, "", 40},
	{opening, disktest.Read, disktest.WAL, 6},
	{opening, disktest.Read, "MANIFEST", 3},
	{opening, disktest.Inspect, "", 12},
	{working, disktest.Create | disktest.Write | disktest.Sync, "", 250},
	{working, disktest.Create, "", 12},
	{working, disktest.Write, "", 100},
	{working, disktest.Sync, "", 80},
	{working, disktest.Changes, disktest.Table, 30},
	{working, disktest.Changes, disktest.Staged, 60},
	{working, disktest.Read, disktest.Staged, 60},
	{working, disktest.Rename, disktest.Table, 20},
	{working, disktest.Changes, "MANIFEST", 12},
	{working, disktest.Remove, "", 6},
	{working, disktest.Read, "", 100},
	{working, disktest.Read, "", 100},
	{backingUp, disktest.Changes, "backup", 40},
	{backingUp, disktest.Rename, "backup", 2},
	{backingUp, disktest.Read, "", 20},
	{backingUp, disktest.Inspect, "", 8},
	{closing, disktest.Create, "", 2},
	{closing, disktest.Write | disktest.Sync, "", 10},
	{closing, disktest.Read, "", 2},
}

// maxRetries is more failed operations than a life's calls can account for.
const maxRetries = 2000

func TestDiskFaults(t *testing.T) {
	runChains(t, "faults", *faults, simulatedSite, func(c *chain, p plan) (string, error) {
		return c.breakDisk(t.Context(), p)
	})
}

func (c *chain) breakDisk(ctx context.Context, p plan) (phase string, _ error) {
	a := takeAim(c.random, &p, faultTargets)
	cause := pick(c.random, syscall.ENOSPC, syscall.EIO)
	lasting := c.random.IntN(2) == 0
	var (
		at     *hit
		failed atomic.Int64
	)
	mend := c.site.disk.Before(func(op disktest.Op, name string) error {
		past := a.past(op, name)
		if past == 0 {
			stall()
			at = a.hit(op, name)
		} else if past < 0 || !lasting {
			return nil
		}
		failed.Add(1)
		return cause
	})
	w := &reporter{hear: a.hear}
	errs := live(ctx, c.site, p, w)
	mend()
	err := judgeErrors(errs, at, cause)
	if n := failed.Load(); err == nil && n > maxRetries {
		err = fmt.Errorf("the operation was tried %d times", n)
	}
	if n := c.site.disk.Handles(); err == nil && n != 0 {
		err = fmt.Errorf("%d files were left open", n)
	}
	if err == nil {
		err = c.settle(ctx, c.aftermath(p), p, w.facts)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%w\n%q was the answer to %v (lasting: %t)", err, cause, at, lasting)
	case at == nil:
		return "", nil
	}
	return at.phase, nil
}

// judgeErrors checks that the calls blamed the fault, and nothing else.
func judgeErrors(errs []error, at *hit, cause error) error {
	for _, err := range errs {
		switch {
		case at == nil || !errors.Is(err, cause) || errors.Is(err, streambed.ErrCorrupt):
			return fmt.Errorf("an error is not that of the fault: %w", err)
		case at.op != disktest.Read && errors.Is(err, errUnreadable):
			return fmt.Errorf("reads did not go on: %w", err)
		}
	}
	// Old files may stay, and a failed read may have been only a guess at what is next.
	if len(errs) == 0 && at != nil && at.op&(disktest.Changes&^disktest.Remove) != 0 {
		return errors.New("no call returned the fault")
	}
	return nil
}

// aftermath returns the site to check: the mended disk itself, or what a power cut
// would leave of it. In that case the next life meets the data that is not synced.
func (c *chain) aftermath(p plan) site {
	if c.random.IntN(3) == 0 {
		return c.site
	}
	return site{c.site.disk.Crash(p.Seed, c.keepPercent()), c.site.root}
}
