package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/run"
)

// JoinInWindow joins every two records that have one key and are in one tumbling, hopping or calendar
// window, once for each window that they share. A result comes with the second of its records, and has the later
// of their times. The named store holds a window's records until it closes. Tombstones are skipped.
func JoinInWindow[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows Windows,
	join func(window Windowed[K], left L, right R) V, opts ...Option,
) KStream[Windowed[K], V] {
	return KStream[Windowed[K], V]{h: left.h.joinInWindow(right.h, name, windowsOver[K](windows), innerJoin(join, opts))}
}

// LeftJoinInWindow is [JoinInWindow] that also emits each left record that found no
// partner in a window, when that window closes.
func LeftJoinInWindow[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows Windows,
	join func(window Windowed[K], left L, right R, found bool) V, opts ...Option,
) KStream[Windowed[K], V] {
	return KStream[Windowed[K], V]{h: left.h.joinInWindow(right.h, name, windowsOver[K](windows), leftJoin(join, opts))}
}

// OuterJoinInWindow is [LeftJoinInWindow] for both sides.
func OuterJoinInWindow[K, L, R, V any](left KStream[K, L], right KStream[K, R], name string, windows Windows,
	join func(window Windowed[K], left L, hasLeft bool, right R, hasRight bool) V, opts ...Option,
) KStream[Windowed[K], V] {
	return KStream[Windowed[K], V]{h: left.h.joinInWindow(right.h, name, windowsOver[K](windows), outerJoin(join, opts))}
}

func (h *handle) joinInWindow(right *handle, name string, windows *windowing, j *joining) *handle {
	h = h.orZero()
	right = right.orZero()
	o := j.declare(name, h, right)
	if windows.slides {
		o.step.refuse("its windows slide; to join the records that are close in time, use JoinStreams with Within")
	}
	settings := windows.settings(o.step)
	settings.Kind, settings.Join = layout.KindStreamJoin, j.kind
	// A KeyCodec is for the key inside the window.
	out := &handle{step: o.step, keys: h.keys.or(o).windowed(windows.of), values: j.values.or(o)}
	codecs := o.keepsSides(name, settings, out.keys, h, right)
	o.step.builds(func(_ *run.Graph, at *flow.Step) { op.JoinInWindow(at, codecs, settings, j.joiner(), windows.periods) })
	return out
}
