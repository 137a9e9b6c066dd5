package run

import (
	"encoding/binary"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

// outputs are the records that a round appends, in one order over all their topics.
type outputs struct {
	appends []*topiclog.Append
	byTopic map[*topiclog.Topic]*topiclog.Append
	bytes   int
	// copies has where the records are that were also handed on.
	copies map[copyPlace]slotRange
}

func (o *outputs) appendTo(t *topiclog.Topic) *topiclog.Append {
	switch {
	case len(o.appends) == 0:
		o.appends = append(o.appends, t.NewAppend())
		return o.appends[0]
	case o.appends[0].Topic() == t:
		return o.appends[0]
	case o.byTopic == nil:
		o.byTopic = map[*topiclog.Topic]*topiclog.Append{}
	}
	a := o.byTopic[t]
	if a == nil {
		a = o.appends[0].Beside(t)
		o.appends, o.byTopic[t] = append(o.appends, a), a
	}
	return a
}

func (o *outputs) add(t *topiclog.Topic, r *typed.Placed) topiclog.Slot {
	o.bytes += r.Size()
	slot := o.appendTo(t).Add(r.Partition, &r.Entry)
	slot.Compress()
	return slot
}

func (o *outputs) addCopy(t *topiclog.Topic, r *typed.Placed) {
	if o.copies == nil {
		o.copies = map[copyPlace]slotRange{}
	}
	at, slot := copyPlace{t, r.Partition}, o.add(t, r)
	slots, ok := o.copies[at]
	if !ok {
		slots.first = slot
	}
	slots.last = slot
	o.copies[at] = slots
}

func (o *outputs) addTo(to destination, r *typed.Placed) {
	if to.isCopy {
		o.addCopy(to.topic, r)
	} else {
		o.add(to.topic, r)
	}
}

func (o *outputs) size() int { return o.bytes }

// seal returns the ops that append o, in the name of the steps that write each topic.
func (a *App) seal(o outputs) (ops []store.Op, _ error) {
	for _, records := range o.appends {
		for _, writer := range a.writersOf(records.Topic()) {
			if err := records.AddWriter(&writer); err != nil {
				return nil, err
			}
		}
		records.Seal()
		ops = append(ops, records)
	}
	return ops, nil
}

// A destination is a topic, and whether its records are copies of ones that were handed on.
type destination struct {
	topic  *topiclog.Topic
	isCopy bool
}

// stagedOutputs are the records of the unit of work in hand, which may yet be undone. They are
// packed into blocks, since one record can give millions.
type stagedOutputs struct {
	blocks       [][]byte
	destinations []destination
	record       typed.Placed
	// last follows the blocks, and still belongs to its writer. Most units have one record, which is so never packed.
	last   *typed.Placed
	lastTo destination

	journal *state.Journal
	undoer  state.UndoerID
	epoch   uint64
}

const stagedBlockBytes = 64 << 10

func (s *stagedOutputs) init(journal *state.Journal) {
	s.blocks, s.journal = [][]byte{nil}, journal
	s.undoer = journal.Register(func(block uint32, length int64, _ []byte) {
		s.blocks = slices.Delete(s.blocks, int(block)+1, len(s.blocks))
		s.blocks[block] = s.blocks[block][:length]
		s.last = nil
	})
}

// add keeps r, which must not change until pack is called.
func (s *stagedOutputs) add(to destination, r *typed.Placed) {
	s.pack()
	if s.epoch != s.journal.Epoch() {
		s.epoch = s.journal.Epoch()
		block := len(s.blocks) - 1
		s.journal.Record(s.undoer, uint32(block), int64(len(s.blocks[block])))
	}
	s.last, s.lastTo = r, to
}

// pack copies the last record into the blocks.
func (s *stagedOutputs) pack() {
	if s.last == nil {
		return
	}
	r, to, last := s.last, s.lastTo, len(s.blocks)-1
	s.last = nil
	if size := r.Size(); len(s.blocks[last]) > 0 && len(s.blocks[last])+size > stagedBlockBytes {
		s.blocks = append(s.blocks, make([]byte, 0, max(stagedBlockBytes, size)+binary.MaxVarintLen64*8))
		last++
	}
	index := slices.Index(s.destinations, to)
	if index < 0 {
		index = len(s.destinations)
		s.destinations = append(s.destinations, to)
	}
	block := binary.AppendVarint(binary.AppendVarint(s.blocks[last], int64(index)), int64(r.Partition))
	s.blocks[last] = flow.AppendEntry(block, &r.Entry)
}

// keepOutputs adds the records of a unit that has ended to those of the round.
func (x *executor) keepOutputs() {
	s := &x.staged
	if len(s.destinations) > 0 {
		s.moveTo(&x.outputs)
	}
	if s.last != nil {
		x.outputs.addTo(s.lastTo, s.last)
		s.last = nil
	}
}

func (s *stagedOutputs) moveTo(out *outputs) {
	first := s.blocks[0]
	for i, block := range s.blocks {
		for d := (flow.Decoder{Rest: block}); len(d.Rest) > 0; {
			to := s.destinations[d.Int()]
			s.record.Partition = int(d.Int())
			d.Entry(&s.record.Entry)
			out.addTo(to, &s.record)
		}
		s.blocks[i] = nil
	}
	if cap(first) > 4*stagedBlockBytes {
		first = nil
	}
	s.blocks, s.destinations = append(s.blocks[:0], first[:0]), s.destinations[:0]
}
