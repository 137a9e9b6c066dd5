package op

import (
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

type suppression[K, V any] struct {
	out    *writer[K, V]
	site   *Site
	values codec.Codec[V]
	limit  int64
	// waiting has each key's latest update: its time, then a version's kind and bytes.
	waiting   *state.Rows[[]byte]
	deadlines *state.Schedule
}

// Suppress holds each key's updates back for limit milliseconds of stream time from
// the first, and then lets the latest through.
func Suppress[K, V any](site *Site, in *Table[K, V], codecs Codecs[K, V], limit int64) *Table[K, V] {
	site.Tasks = 1 // any key's update releases the others
	p := &suppression[K, V]{
		out: newWriter(site, codecs), site: site, values: codecs.Value, limit: limit,
		waiting: state.NewRows(site.Store, layout.PartLeft, codec.Bytes()), deadlines: site.Store.Schedule(layout.PartClosing),
	}
	tap, clock := in.Changes.Tap(), newClock(site)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		clock.advance(s, len(events), func(i int) (int64, bool) { return events[i].Time, events[i].Value.Kind == Updated })
		work := flow.Over(events).AndTick(s, site.Step)
		p.out.stage.Run(s, work, func(t *flow.Task[K, Change[V]], i int) error {
			m, now := work.Meta(i), clock.now.Value
			if i < len(events) {
				if now = clock.at[i]; events[i].Value.Kind == Updated {
					t.Try(i, m, func() error { return p.hold(t, &events[i], clock.reached(s, events[i].Time)) })
				}
			}
			m.Headers = nil
			for _, due := range p.deadlines.Take(now) {
				t.Try(i, m, func() error { return p.release(t, m, due.Key) })
			}
			return nil
		})
		clock.wakeFor(s, p.deadlines.Next())
	}
	return p.out.table()
}

// hold keeps an update. If it is its key's first, the limit counts from since.
func (p *suppression[K, V]) hold(t *flow.Task[K, Change[V]], e *flow.Event[K, Change[V]], since int64) error {
	key, err := encode(&t.Scratch, p.out.keys, e.Key)
	stored := []byte{layout.Deleted}
	if err == nil && !e.Tombstone {
		stored, err = state.AppendValue([]byte{layout.Present}, p.values, e.Value.New)
	}
	if err != nil {
		return err
	}
	cell := p.waiting.Open(key)
	first := !cell.Live()
	if err = p.waiting.Write(cell, state.Row[[]byte]{Value: stored, Time: e.Time}); err == nil && first {
		p.deadlines.Add(since+p.limit, key.Bytes)
	}
	return err
}

func (p *suppression[K, V]) release(t *flow.Task[K, Change[V]], cause flow.Meta, stored []byte) error {
	k, key, err := p.out.keys.Decode(stored)
	if err != nil {
		p.site.Store.Fail(err)
		return nil
	}
	cell := p.waiting.Open(key)
	update, _ := p.waiting.Read(cell)
	p.waiting.Apply(cell.Removal())
	m := flow.At(cause, update.Time)
	var value V
	if m.Tombstone = len(update.Value) == 0 || update.Value[0] == layout.Deleted; !m.Tombstone {
		value = decode(p.site.Store, p.values, update.Value[1:])
	}
	return p.out.write(t, m, k, p.out.rows.Open(key), value)
}
