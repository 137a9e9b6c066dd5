package work

import (
	"errors"
	"slices"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/log"
)

// intakeRecords is how many records one step reads at most.
const intakeRecords = 512

// wantsRecords reports whether the pool has room, or is about to. It keeps the intake going past
// any number of records that have to wait for their keys.
func (d *dispatcher) wantsRecords() bool {
	return len(d.queues) < d.Concurrency || d.heldTasks < 4*d.Concurrency+intakeRecords && d.heldBytes < maxHeldBytes
}

func (d *dispatcher) canTake() bool { return (d.reading || d.needsCut) && d.wantsRecords() }

// take reads some records into the queues.
func (d *dispatcher) take() error {
	if !d.reading {
		if err := d.cut(); err != nil {
			return err
		}
	}
	for range intakeRecords {
		if d.heldBytes >= maxHeldBytes && !d.wantsRecords() {
			break
		}
		p, record, err := d.cursor.Peek()
		switch {
		case errors.Is(err, errBatchFull):
			return nil
		case err != nil:
			return d.unlessLettersDeleted(err)
		case record == nil:
			d.reading = false
			return nil
		}
		if err := d.takeRecord(p, record); err != nil {
			return err
		}
		d.cursor.Pass()
	}
	return nil
}

func (d *dispatcher) takeRecord(p *partition, record *log.Record) error {
	e := entry{offset: record.Offset, retry: untried}
	isNew := len(p.page) == 0
	if !isNew {
		e = p.page[0]
	}
	t := d.newTask(p, e, record)
	switch {
	case t == nil && !isNew:
		d.drop(p, e)
		return nil
	case t == nil:
		return nil
	}
	t.isNew = isNew
	err := d.enqueue(t)
	if isNew {
		d.batch.change(p, t.entry, added)
	}
	return err
}

// unlessLettersDeleted returns err, unless the dead letters' topic has gone. The next step then does without it.
func (d *dispatcher) unlessLettersDeleted(err error) error {
	if d.lostLetters() {
		return nil
	}
	return err
}

func (d *dispatcher) lostLetters() bool {
	letters := d.letters.Load()
	return letters != nil && letters.topic.Err() != nil
}

// cut gives the cursor all that there is to read now.
func (d *dispatcher) cut() error {
	d.needsCut = false
	d.reading = true
	if d.letters.Load() == nil {
		if t, err := d.log.Topic(LettersName(d.Group)); err == nil {
			d.letters.Store(&input{topic: t, isLetters: true})
		}
	}
	for _, in := range d.inputs() {
		cut, err := in.topic.Cut()
		if err != nil {
			return err
		}
		for i, bounds := range cut {
			if err := d.cutPartition(in, i, bounds); err != nil {
				return err
			}
		}
	}
	d.chooseSweep()
	for _, in := range d.inputs() {
		for _, p := range in.partitions {
			if p.hasMore() {
				d.cursor.Add(p)
			}
		}
	}
	return nil
}

// chooseSweep keeps a record that has been tried at the front of its queue when the queues are built. The
// cursor's order does that by itself, but for a redriven letter, which may have been written before the record.
// So if there are such letters, the entries that have been tried are read first, and the others at the next cut.
func (d *dispatcher) chooseSweep() {
	letters := d.letters.Load()
	hasUnseen := func(p *partition) bool { return p.unseen < p.seenBy }
	switch {
	case d.sweep == triedEntries:
		d.sweep = untriedEntries
		d.rewind()
	case letters != nil && slices.ContainsFunc(letters.partitions, (*partition).hasMore) && slices.ContainsFunc(d.source.partitions, hasUnseen):
		d.sweep = triedEntries
		d.needsCut = true
	default:
		d.sweep = allEntries
	}
}

func (d *dispatcher) rewind() {
	for _, in := range d.inputs() {
		for _, p := range in.partitions {
			p.rewind()
		}
	}
}

// cutPartition sets a partition's end. It leaves one of dead letters empty until those are redriven.
func (d *dispatcher) cutPartition(in *input, index int, bounds log.Bounds) error {
	if index == len(in.partitions) {
		l := newLedger(d.store, d.Group, in.topic, index)
		in.partitions = append(in.partitions, &partition{ledger: l, input: in, dispatcher: d, committed: -1})
	}
	p := in.partitions[index]
	if in.isLetters {
		redriven, err := p.offset(partRedriven)
		if redriven == 0 {
			return err
		}
		bounds.End = min(bounds.End, redriven)
	}
	p.end = bounds.End
	if p.isLoaded {
		return nil
	}
	return d.loadPartition(p)
}

// loadPartition reads a partition's progress, and counts its entries.
func (d *dispatcher) loadPartition(p *partition) (err error) {
	if committed, ok := d.groups.Committed(d.Group, p.topic, p.index); ok && !p.input.isLetters {
		p.committed = committed
		p.oldest = committed
	}
	if p.position, err = p.offset(partPosition); err != nil {
		return err
	}
	p.position = max(p.position, p.oldest)
	p.tally.position = p.position
	err = p.scan(p.oldest, p.position, func(e entry) error {
		p.tally.count(e.retry, 1)
		return nil
	})
	if err != nil {
		return err
	}
	p.rewind()
	p.isLoaded = true
	p.input.loaded.Store(p.index, p)
	d.behind[p] = true
	return nil
}

// partition returns a partition of the topic with an id, or nil if that is not among the inputs.
func (d *dispatcher) partition(topic uint64, index int64) *partition {
	for _, in := range d.inputs() {
		if in.topic.ID() == topic && index >= 0 && index < int64(len(in.partitions)) {
			return in.partitions[index]
		}
	}
	return nil
}

// advance moves the group's offsets up to the oldest entries. The batch must have no entries or positions.
func (d *dispatcher) advance() error {
	for p := range d.behind {
		oldest := p.position
		err := p.scan(p.oldest, p.position, func(e entry) error {
			oldest = e.offset
			return errEnough
		})
		if err != nil {
			return err
		}
		p.oldest = oldest
		if oldest != p.committed && !p.input.isLetters {
			p.committed = oldest
			d.batch.offsets = append(d.batch.offsets, group.Offset{Topic: p.topic, Partition: p.index, Next: oldest})
		}
	}
	clear(d.behind)
	return nil
}

// rebuild forgets all but the tasks that have begun, and reads the entries again. That drops those
// whose records are gone, so that they hold up neither their keys nor the cleaner.
func (d *dispatcher) rebuild() error {
	d.seenRemovals = d.removals.Load()
	if d.lostLetters() {
		d.letters.Store(nil)
	}
	d.recall()
	d.kept = map[place]bool{}
	for hash, q := range d.queues {
		keep := 0
		if q.inPool {
			keep = 1
			d.kept[place{q.tasks[0].partition, q.tasks[0].offset}] = true
		} else {
			delete(d.queues, hash)
		}
		d.release(q.tasks[keep:])
		q.tasks = q.tasks[:keep]
		q.head = q.tail
	}
	d.runnable = nil
	d.cursor.Reset()
	d.reading = false
	d.needsCut = true
	d.sweep = allEntries
	d.rewind()
	d.spill.clear()
	return d.submit()
}

// recall takes back the tasks that the pool has yet to begin.
func (d *dispatcher) recall() {
	for {
		select {
		case t := <-d.toPool:
			t.queue.inPool = false
			d.inPool--
		default:
			return
		}
	}
}
