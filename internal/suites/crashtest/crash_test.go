package crashtest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/store/disktest"
)

var crashTargets = []target{
	{opening, disktest.Changes, "", 40},
	{opening, disktest.Changes, "", 40},
	{opening, disktest.Changes, "marker", 3},
	{working, disktest.Changes, "", 250},
	{working, disktest.Changes, "", 250},
	{working, disktest.Changes, disktest.WAL, 200},
	{working, disktest.Sync, disktest.WAL, 60},
	{working, disktest.Changes, disktest.Table, 30},
	{working, disktest.Changes, disktest.Staged, 60},
	{working, disktest.Changes, "MANIFEST", 12},
	{working, disktest.Create | disktest.Remove, "", 20},
	{backingUp, disktest.Changes, "backup", 50},
	{closing, disktest.Changes, "", 16},
}

func simulatedSite() site { return site{disk: disktest.New(), root: "/"} }

func TestPowerCuts(t *testing.T) {
	runChains(t, "crashes", *crashes, simulatedSite, func(c *chain, p plan) (string, error) {
		return c.cutPower(t.Context(), p)
	})
}

// A cut is what a power cut left: a disk, and the facts reported until then.
type cut struct {
	disk *disktest.Disk
	// A promise that was reported while the disk was copied may have come too late.
	// A permission may have come in time.
	promises, permissions int
}

func cutNow(disk *disktest.Disk, w *reporter, seed uint64, keepPercent int) (c cut) {
	c.promises = w.count()
	c.disk = disk.Crash(seed, keepPercent)
	c.permissions = w.count()
	return c
}

func (c cut) facts(w *reporter) []fact {
	late := slices.Clone(w.facts[c.promises:c.permissions])
	return slices.Concat(w.facts[:c.promises], slices.DeleteFunc(late, func(f fact) bool { return f.Kind != allowed }))
}

func (c *chain) keepPercent() int {
	return pick(c.random, 0, 0, 50, 100, c.random.IntN(100), c.random.IntN(100))
}

func (c *chain) cutPower(ctx context.Context, p plan) (phase string, _ error) {
	a := takeAim(c.random, &p, crashTargets)
	keepPercent := c.keepPercent()
	w := &reporter{hear: a.hear}
	living, hurry := context.WithCancel(ctx)
	defer hurry()
	var (
		at   *hit
		left cut
	)
	c.site.disk.Before(func(op disktest.Op, name string) error {
		if a.past(op, name) == 0 {
			stall()
			at = a.hit(op, name)
			left = cutNow(c.site.disk, w, p.Seed, keepPercent)
			hurry()
		} else if op == disktest.Sync {
			runtime.Gosched() // commits gather, as they do before a real disk
		}
		return nil
	})
	if errs := live(living, c.site, p, w); len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	if at == nil {
		left = cutNow(c.site.disk, w, p.Seed, keepPercent)
	} else {
		phase = at.phase
	}
	// The checker gets a copy, so that the next life has to recover too.
	c.site.disk = left.disk
	if err := c.settle(ctx, site{left.disk.Crash(0, 0), c.site.root}, p, left.facts(w)); err != nil {
		return "", fmt.Errorf("%w\nthe power was cut before %v, keeping %d%%", err, at, keepPercent)
	}
	return phase, nil
}

// stall makes an operation slow, so that whoever fails to wait for it gets ahead.
func stall() {
	for range 50 {
		runtime.Gosched()
	}
}
