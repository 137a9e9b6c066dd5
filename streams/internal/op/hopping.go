package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
)

// floorTo returns the largest multiple of step that is at most time.
func floorTo(time, step int64) int64 {
	remainder := time % step
	if remainder < 0 {
		remainder += step
	}
	return time - remainder
}

// earliestStart keeps a record from 1970 on out of the windows that start before, as Kafka Streams does.
func earliestStart(start, time int64) int64 {
	if time >= 0 {
		return max(start, 0)
	}
	return start
}

type hopping struct {
	*windows
	size, advance int64
}

// Hopping folds records into windows of one size that begin at every multiple of the advance.
func Hopping(step, in *flow.Step, codecs Codecs, settings layout.Settings, folder *Folder) *Table {
	h := &hopping{newWindows(step, codecs, settings, folder), settings.SizeMillis, settings.AdvanceMillis}
	h.earliestOpen = func(now int64) int64 { return h.firstStart(now - h.grace) }
	step.IgnoresValues = folder.Counts
	return h.read(in, h.add)
}

// firstStart returns that of the first window that ends after a time.
func (h *hopping) firstStart(time int64) int64 { return floorTo(time-h.size, h.advance) + h.advance }

func (h *hopping) add(e *flow.Event) {
	first := earliestStart(h.firstStart(max(e.Time, h.fixedNow(e)-h.grace)), e.Time)
	if first > e.Time {
		h.step.DropLate(0, e)
	}
	for start := first; start <= e.Time && !h.step.HasFailed(); start += h.advance {
		h.foldInto(e, start, start+h.size)
	}
}
