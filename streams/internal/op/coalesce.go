package op

import (
	"bytes"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// Coalesce forwards only each key's last update of a round. Reads go through to
// the table below, and see every update.
func Coalesce[K, V any](site *Site, in *Table[K, V]) *Table[K, V] {
	var held []flow.Event[K, Change[V]] // in the order of their keys' first updates
	var order arrivals
	tap, stage := in.Changes.Tap(), flow.NewStage[K, Change[V]](site.Step, 1)
	site.Run = func(s *flow.Slice) {
		events := tap.Read(s)
		work := flow.Over(events).AndTick(s, site.Step)
		stage.Run(s, work, func(t *flow.Task[K, Change[V]], i int) error {
			if i == len(events) {
				for j := range held {
					e, m := &held[j], work.Meta(i)
					m.Time, m.Headers, m.Tombstone = e.Time, e.Headers, e.Tombstone
					t.Emit(m, e.Key, e.Value)
				}
				held = flow.Reuse(held)
				order.clear()
				return nil
			}
			e := &events[i]
			if e.Value.Kind != Updated {
				t.Emit(e.Meta, e.Key, e.Value)
				return nil
			}
			place, known := order.bySerial(e.Value.Serial)
			if !known {
				key, err := encode(&t.Scratch, in.Keys, e.Key)
				if err != nil {
					return err
				}
				place = order.byKey(key.Bytes, e.Value.Serial)
			}
			if place == len(held) {
				*flow.Next(&held) = *e
				return nil
			}
			first := &held[place]
			first.Meta, first.Value.New, first.Value.Coalesced = e.Meta, e.Value.New, true
			return nil
		})
	}
	out := *in
	out.Changes = &stage.Out
	return &out
}

// arrivals numbers a round's keys from zero, in the order in which they first come. It
// remembers their rows' serials too, which spares a busy key its encoding and hashing.
type arrivals struct {
	index   state.Index[arrival]
	keys    []byte  // end to end
	serials []int32 // 1 + the place of the row with each serial, or 0
}

type arrival struct{ place, keyStart, keyEnd int }

func (a *arrivals) bySerial(s state.Serial) (place int, known bool) {
	if int(s) >= len(a.serials) {
		return 0, false
	}
	return int(a.serials[s]) - 1, a.serials[s] != 0
}

func (a *arrivals) byKey(key []byte, s state.Serial) (place int) {
	digest := state.DigestOf(key)
	found, ok := a.index.Find(digest, func(p arrival) bool { return bytes.Equal(a.keys[p.keyStart:p.keyEnd], key) })
	if !ok {
		found = arrival{a.index.Len(), len(a.keys), len(a.keys) + len(key)}
		a.index.Add(digest, found)
		a.keys = append(a.keys, key...)
	}
	if s != 0 {
		a.serials = append(a.serials, make([]int32, max(int(s)+1-len(a.serials), 0))...)
		a.serials[s] = int32(found.place + 1)
	}
	return found.place
}

func (a *arrivals) clear() {
	a.index.Clear()
	a.keys, a.serials = a.keys[:0], a.serials[:0]
}
