package store

import "github.com/streambed/streambed/internal/ground/errs"

// A Writer is an Op's access to its commit. It copies what it is given, and is
// valid only during the call that receives it.
type Writer struct {
	// Number is the commit's number. It is never zero, and no other commit that
	// the database keeps has it, so it also serves as an id.
	Number uint64
	// Time is when the commit arrived, in Unix milliseconds.
	Time int64

	reserved    int  // the sum of the calls of Reserve
	ingested    int  // how much of that is on the disk already
	frees       bool // Frees was called
	unprompted  bool // Unprompted was called
	changesData bool // a key without MetaPrefix was written or deleted
	deletesBulk bool // a bulk key or a body was deleted, or a range of any keys
	pebbleBatch opaque
	series      *busySeries
	parts       *busyParts
	number      [8]byte // Number as it is stored
}

// Reserve is how Check announces about how many bytes Apply will write. Ops
// that write little need not call it.
func (w *Writer) Reserve(bytes int) {
	w.reserved += min(bytes, MaxCommitBytes+1-w.reserved)
}

// walBytes returns about how much the commit writes to the WAL.
func (w *Writer) walBytes() int { return max(w.reserved-w.ingested, 0) }

// Frees is how Check announces that the commit is there to remove data.
// A full disk takes such a commit, and no other.
func (w *Writer) Frees() { w.frees = true }

// Unprompted is how Check announces that the commit is the database's own doing. It does not
// count as a backup's first write, so merely opening a backup never lets retention loose on it.
func (w *Writer) Unprompted() { w.unprompted = true }

func (w *Writer) check(ops []Op) error {
	for _, op := range ops {
		if err := op.Check(w); err != nil {
			return err
		}
	}
	if w.reserved > MaxCommitBytes {
		return errs.New(errs.TooLarge, "a commit would store more than %d bytes; split the work", MaxCommitBytes)
	}
	return nil
}

// Set stores the concatenation of value under key.
func (w *Writer) Set(key []byte, value ...[]byte) {
	size := 0
	for _, part := range value {
		size += len(part)
	}
	// A batch's methods fail only if it is indexed, and ours are not.
	op := batchOf(w.pebbleBatch).SetDeferred(len(key), size)
	copy(op.Key, key)
	rest := op.Value
	for _, part := range value {
		rest = rest[copy(rest, part):]
	}
	_ = op.Finish()
	w.changesData = w.changesData || key[0] != MetaPrefix
	if w.series.bulk.has(key) {
		w.series.wrote(key, size)
	}
	w.parts.wrote(op.Key, size) // the batch's copy, so that the caller's can stay on its stack
}

// Delete removes key.
func (w *Writer) Delete(key []byte) {
	_ = batchOf(w.pebbleBatch).Delete(key, nil)
	w.changesData = w.changesData || key[0] != MetaPrefix
	if w.series.bulk.holdsBulkData(key) {
		w.deletesBulk = true
		w.series.deleted(After(key))
	}
}

// DeleteRange removes the keys from lower up to, but not including, upper.
// Many small ranges slow reads down; prefer Delete for a few keys.
func (w *Writer) DeleteRange(lower, upper []byte) {
	_ = batchOf(w.pebbleBatch).DeleteRange(lower, upper, nil)
	w.changesData = true
	w.deletesBulk = true
	w.series.deleted(upper)
}

// DeletePrefix removes every key that begins with prefix.
func (w *Writer) DeletePrefix(prefix []byte) { w.DeleteRange(prefix, After(prefix)) }
