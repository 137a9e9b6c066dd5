package crashtest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/streambed/streambed/internal/ground/store/disktest"
)

// A target is a set of file operations, from the start of a phase on. Most of a
// life's are on the WAL, so the rare ones have to be aimed at.
type target struct {
	phase  string
	ops    disktest.Op
	naming string // a part of the file's name
	most   int    // about how many a life has
}

// An aim is one operation of a target.
type aim struct {
	target
	after int

	phaseNow atomic.Pointer[string]
	armed    atomic.Bool
	seen     atomic.Int64
}

// takeAim changes the plan if the target needs that.
func takeAim(random *rand.Rand, p *plan, targets []target) *aim {
	a := &aim{target: pick(random, targets...)}
	a.after = random.IntN(a.most)
	p.Backup = p.Backup || a.phase == backingUp
	return a
}

func (a *aim) hear(f fact) {
	if f.Kind != entered {
		return
	}
	if f.Name == a.phase {
		a.armed.Store(true)
	}
	if f.Name != backingUp || a.phase == backingUp { // work goes on beside a backup
		a.phaseNow.Store(&f.Name)
	}
}

// past returns how far an operation is past the one aimed at. It is negative for
// those before it and outside the target.
func (a *aim) past(op disktest.Op, name string) int {
	if !a.armed.Load() || op&a.ops == 0 || !strings.Contains(name, a.naming) {
		return -1
	}
	return int(a.seen.Add(1)) - 1 - a.after
}

var opNames = map[disktest.Op]string{
	disktest.Create: "create", disktest.Write: "write", disktest.Sync: "sync",
	disktest.Rename: "rename", disktest.Remove: "remove", disktest.Read: "read", disktest.Inspect: "look-up",
}

// A hit is where an aim came true.
type hit struct {
	phase string
	op    disktest.Op
	name  string
}

func (a *aim) hit(op disktest.Op, name string) *hit { return &hit{*a.phaseNow.Load(), op, name} }

func (h *hit) String() string {
	if h == nil {
		return "nothing"
	}
	return fmt.Sprintf("the %s of %s during %s", opNames[h.op], h.name, h.phase)
}
