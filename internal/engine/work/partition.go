package work

import (
	"errors"
	"sync"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// An input is a topic that a worker reads: its own, or its dead letters.
type input struct {
	topic      *topiclog.Topic
	isLetters  bool
	partitions []*partition // only the dispatcher uses it
	loaded     sync.Map     // of *partition, by index: those that have a tally
}

// A tally sums up a partition's ledger.
type tally struct {
	position int64
	// These count the entries, and those of them that are not untried.
	entries, retries int64
}

// count adds n entries like r.
func (t *tally) count(r retry, n int64) {
	t.entries += n
	if r != untried {
		t.retries += n
	}
}

// add takes in a later change.
func (t *tally) add(change tally) {
	t.position = max(t.position, change.position)
	t.entries += change.entries
	t.retries += change.retries
}

// A sweep says which entries the partitions give.
type sweep int

const (
	allEntries   sweep = iota
	triedEntries       // and no new records
	untriedEntries
)

func (s sweep) has(e entry) bool {
	return s == allEntries || (s == untriedEntries) == (e.retry == untried)
}

// A partition is a log.Reader of all that is not acknowledged in one partition of an input: first
// the records that have entries, and then those that are new. Apart from its ledger, its input
// and its tally, it belongs to the dispatcher.
type partition struct {
	ledger
	input      *input
	dispatcher *dispatcher
	finder     finder
	isLoaded   bool
	tally      tally // under the store's publish lock, so it shows only what is visible

	oldest    int64 // no entry is before it
	committed int64 // the group's offset, or -1
	position  int64 // the records before it have been taken
	end       int64 // as of the latest cut

	// The entries from unseen up to seenBy have yet to be put in the queues. page has the first few.
	unseen, seenBy int64
	page           []entry
}

const pageEntries = 64

// errBatchFull interrupts the reading until the dispatcher has committed what it has gathered.
var errBatchFull = errors.New("the batch is full")

// rewind has the partition give its entries' records again.
func (p *partition) rewind() {
	p.unseen = p.oldest
	p.seenBy = p.position
	p.page = nil
}

func (p *partition) hasMore() bool { return p.unseen < p.seenBy || p.position < p.end }

// Peek implements log.Reader. The record's entry is the first of p.page, or else it has none yet.
func (p *partition) Peek() (*log.Record, error) {
	for p.unseen < p.seenBy {
		if record, err := p.peekEntry(); record != nil || err != nil {
			return record, err
		}
	}
	if p.dispatcher.sweep == triedEntries {
		return nil, nil
	}
	record, err := p.finder.from(&p.ledger, p.position, p.end)
	if record == nil && err == nil && p.position < p.end {
		p.moveTo(p.end)
	}
	return record, err
}

// peekEntry returns the record of the next entry, or else makes some progress towards one.
func (p *partition) peekEntry() (*log.Record, error) {
	d := p.dispatcher
	if len(p.page) == 0 {
		return nil, p.readPage()
	}
	if d.batch.isFull() {
		return nil, errBatchFull
	}
	next := p.page[0]
	if !d.kept[place{p, next.offset}] {
		record, err := p.finder.at(&p.ledger, next.offset)
		if record != nil || err != nil {
			return record, err
		}
		d.drop(p, next)
	}
	p.passEntry()
	return nil, nil
}

func (p *partition) readPage() error {
	err := p.scan(p.unseen, p.seenBy, func(e entry) error {
		if p.dispatcher.sweep.has(e) {
			p.page = append(p.page, e)
		}
		if len(p.page) == pageEntries {
			return errEnough
		}
		return nil
	})
	if err == nil && len(p.page) == 0 {
		p.unseen = p.seenBy
	}
	return err
}

func (p *partition) passEntry() {
	p.unseen = p.page[0].offset + 1
	p.page = p.page[1:]
}

// Pass implements log.Reader.
func (p *partition) Pass() {
	if len(p.page) > 0 {
		p.passEntry()
	} else {
		p.moveTo(p.finder.reader.Offset() + 1)
	}
}

// Shrink implements log.Reader.
func (p *partition) Shrink(bytes int) {
	if p.finder.reader != nil {
		p.finder.reader.Shrink(bytes)
	}
}

func (p *partition) moveTo(position int64) {
	p.position = position
	p.dispatcher.batch.moved[p] = true
}

// A finder reads records by their offsets. It is fastest when those rise. A record is valid until the next call.
type finder struct {
	ledger *ledger
	reader *topiclog.Reader
	asked  int64 // there is no record from here up to the reader's offset
	end    int64 // the partition's, when the finder last looked
}

// nearOffsets is how far a finder reads on, rather than seeking.
const nearOffsets = 512

// at returns the record at an offset, or nil if that has been removed.
func (f *finder) at(l *ledger, offset int64) (*log.Record, error) { return f.from(l, offset, offset+1) }

// from returns the first record that is left in a range of offsets, or nil.
func (f *finder) from(l *ledger, offset, end int64) (record *log.Record, err error) {
	if offset >= end {
		return nil, nil
	}
	if err := f.seek(l, offset, end); err != nil {
		return nil, err
	}
	for {
		record, err = f.reader.Peek(f.end)
		switch {
		case errors.Is(err, errs.Trimmed):
			f.reader.FromOldest()
		case record == nil || record.Offset >= end:
			return nil, err
		case record.Offset >= offset:
			return record, nil
		default:
			f.reader.Pass()
		}
	}
}

// seek gives the finder a reader that can read on to a range.
func (f *finder) seek(l *ledger, offset, end int64) error {
	if f.ledger != l || offset < f.asked || offset > f.reader.Offset()+nearOffsets {
		reader, err := l.topic.NewReader(l.index, offset)
		if err != nil {
			return err
		}
		*f = finder{ledger: l, reader: reader}
	}
	f.asked = offset
	if end <= f.end {
		return nil
	}
	bounds, err := l.topic.Bounds(l.index)
	f.end = bounds.End
	return err
}
