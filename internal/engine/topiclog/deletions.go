package topiclog

import "github.com/streambed/streambed/internal/ground/errs"

// Deletions says what compaction has done with a partition's tombstones.
//
// A tombstone goes in two steps. It is applied when the earlier records of its key are
// removed, and later it expires. A reader misses a deletion if it began before the first
// step, and has not reached the tombstone by the second.
type Deletions struct {
	// Applied is the offset before which every tombstone has been applied.
	Applied int64
	// Expired is the offset after the last tombstone that expired.
	Expired int64
	// Intact is the offset before which no value has been removed, by whatever means.
	Intact int64
	// Misplaced is the number of the topic's latest commit that applied a tombstone to a
	// record in another partition, or zero.
	Misplaced uint64
}

// A Baseline says which tombstones of a partition a reader can do without. It is saved
// with the reader's offset. A reader with the zero Baseline needs them all.
type Baseline struct {
	// From is the offset from which the reader needs every tombstone.
	From int64
	// Misplaced is Deletions.Misplaced as of when the reader began.
	Misplaced uint64
	// Unread says that the reader has yet to take a record from the partition.
	Unread bool
	// Given is the offset before which the reader may have taken records, if that is
	// past the offset from which it reads on.
	Given int64
}

// ForNewReader returns the baseline of a reader that begins at the oldest record now.
func (d Deletions) ForNewReader() Baseline {
	return Baseline{From: d.Applied, Misplaced: d.Misplaced, Unread: true}
}

// SkipExpired returns b for a reader that has chosen to go on without the tombstones that
// have expired so far.
func (d Deletions) SkipExpired(b Baseline) Baseline {
	return Baseline{From: max(b.From, d.Expired), Misplaced: d.Misplaced, Given: b.Given}
}

// Refresh returns b for a reader that is about to read. One that has read nothing yet
// begins only now, unless it may have met the partition's keys in another partition.
func (d Deletions) Refresh(b Baseline) Baseline {
	if d.hasReadNothing(b) {
		return d.ForNewReader()
	}
	return b
}

func (d Deletions) hasReadNothing(b Baseline) bool { return b.Unread && d.Misplaced <= b.Misplaced }

// Missed reports whether a reader that has come to offset next may have missed a deletion.
func (d Deletions) Missed(next int64, b Baseline) bool {
	// A tombstone outlasts its key's values, so it deleted none that is still there.
	mayHaveDeletedValue := max(next, b.Given) > d.Intact || d.Misplaced != 0
	return d.Expired > max(next, b.From) && mayHaveDeletedValue && !d.hasReadNothing(b)
}

// Deletions returns a partition's. One that does not exist has none.
func (t *Topic) Deletions(partition int) Deletions {
	p, err := t.partition(partition)
	if err != nil {
		return Deletions{}
	}
	return p.deletions()
}

// deletions counts an expiry as soon as it may show in the store, but as having been
// applied only once it surely does.
func (p *partitionLog) deletions() Deletions {
	return Deletions{
		Applied: max(p.applied.Load(), p.expired.Load()),
		Expired: p.expiring.Load(), Intact: p.intact.Load(), Misplaced: p.topic.misplaced.Load(),
	}
}

// SetApplied tells the partition's readers that every tombstone before offset has been
// applied, durably and in all partitions. The cleaner says it again after each Open.
func (t *Topic) SetApplied(partition int, offset int64) {
	if p, err := t.partition(partition); err == nil {
		p.applied.Store(offset)
	}
}

// CheckDeletions returns an error that matches streambed.ErrTrimmed if a reader that has
// come to offset next may have missed a deletion. Call it after the read.
func (t *Topic) CheckDeletions(partition int, next int64, b Baseline) error {
	p, err := t.partition(partition)
	if err != nil {
		return err
	}
	return p.checkDeletions(next, b)
}

func (p *partitionLog) checkDeletions(next int64, b Baseline) error {
	d := p.deletions()
	if !d.Missed(next, b) {
		return nil
	}
	return errs.New(errs.Trimmed, "%s: compaction removed tombstones up to offset %d, so reading on from offset %d would miss deletions; "+
		"discard what was read and start again from the earliest offset, and raise RetainTombstonesFor if readers pause for so long",
		p, d.Expired-1, next)
}

// Baseline returns what to save with the reader's Offset.
func (r *Reader) Baseline() Baseline { return r.baseline }

// SetBaseline has the reader fail with streambed.ErrTrimmed where it would miss a deletion.
// A reader without a baseline skips the gap.
func (r *Reader) SetBaseline(b Baseline) {
	r.baseline = b
	r.needsDeletions = true
}

// Deletions returns those of the reader's partition.
func (r *Reader) Deletions() Deletions { return r.partition.deletions() }
