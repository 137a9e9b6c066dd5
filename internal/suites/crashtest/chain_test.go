package crashtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

var (
	crashes   = flag.Int("crashes", 40, "how many power cuts to simulate, at least")
	kills     = flag.Int("kills", 6, "how many processes to kill, at least")
	faults    = flag.Int("faults", 30, "how many disk faults to inject, at least")
	fills     = flag.Int("fills", 6, "how many times to fill the disk, at least")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first chain; each chain takes the next")
)

const (
	chainLives = 8
	// patience is how long a life and its check may take before they count as hung.
	patience = 2 * time.Minute
)

// A chain is lives that follow one another on the same files.
type chain struct {
	*ledger
	random *rand.Rand
	site   site
}

// A mishap runs a life, cuts it short and checks what is left. It returns the phase
// in which it struck, or nothing if the life was over first.
type mishap func(c *chain, p plan) (phase string, _ error)

// runChains runs whole chains until strike has struck as often as the flag asks, or a third of
// that under -short.
func runChains(t *testing.T, flagName string, want int, newSite func() site, strike mishap) {
	if testing.Short() {
		want = (want + 2) / 3
	}
	began := time.Now()
	struck := 0
	lives := 0
	phases := map[string]int{}
	for seed := *firstSeed; struck < want; seed++ {
		c := &chain{ledger: newLedger(), random: rand.New(rand.NewPCG(seed, 0)), site: newSite()}
		for n := range chainLives {
			p := c.plan(n)
			where := fmt.Sprintf("seed %d, after %d %s, in %+v\nrerun: go test ./internal/suites/crashtest -run '^%s$' -seed %d -%s 1 -count 20",
				seed, struck, flagName, p, t.Name(), seed, flagName)
			phase, err := watched(where, func() (string, error) { return strike(c, p) })
			if err != nil {
				t.Fatalf("%v\n%s", err, where)
			}
			lives++
			if phase != "" {
				struck++
				phases[phase]++
			}
		}
	}
	each := time.Since(began) / time.Duration(max(struck, 1))
	t.Logf("%d %s in %d lives, %v each, during %s", struck, flagName, lives, each.Round(time.Millisecond),
		strings.TrimPrefix(fmt.Sprint(phases), "map"))
}

// watched ends the process if run hangs, with the stacks of all goroutines.
func watched(where string, run func() (string, error)) (string, error) {
	watchdog := time.AfterFunc(patience, func() {
		debug.SetTraceback("all")
		panic("hung: " + where)
	})
	defer watchdog.Stop()
	return run()
}

func (c *chain) plan(life int) plan {
	return plan{
		Life: life, Seed: c.random.Uint64(), Clock: c.limits[clockLevel],
		Buffered: c.random.IntN(3) == 0, Backup: c.random.IntN(16) == 0,
		MemtableBytes: 64 << 10 << c.random.IntN(3), CacheBytes: 1 << (20 * c.random.IntN(2)),
		IngestBytes: pick(c.random, 0, 1, 150),
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
