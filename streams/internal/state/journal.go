package state

// A Journal has what it takes to undo the changes since it was last reset. Its entries hold no
// pointers, so that it costs the garbage collector nothing.
type Journal struct {
	undoers []Undoer
	entries []journalEntry
	data    []byte
	// calls has the entries that are functions.
	calls []func()
	epoch uint64
}

// An Undoer takes back one change, given what was recorded with it.
type Undoer func(id uint32, number int64, data []byte)

// An UndoerID stands for an Undoer in a journal. Zero stands for the latest of its calls.
type UndoerID uint32

type journalEntry struct {
	undoer    UndoerID
	id        uint32
	number    int64
	dataStart int
}

// Register lets changes be recorded for an Undoer.
func (j *Journal) Register(u Undoer) UndoerID {
	j.undoers = append(j.undoers, u)
	return UndoerID(len(j.undoers))
}

// Record adds a change. Its data is what Append is given before the next.
func (j *Journal) Record(undoer UndoerID, id uint32, number int64) {
	j.entries = append(j.entries, journalEntry{undoer, id, number, len(j.data)})
}

// Append adds to the data of the latest change.
func (j *Journal) Append(data []byte) { j.data = append(j.data, data...) }

// OnUndo adds a change that is rare enough to afford a function.
func (j *Journal) OnUndo(undo func()) {
	j.calls = append(j.calls, undo)
	j.Record(0, 0, 0)
}

// Epoch changes with each savepoint, rollback and reset. Whoever records all of its former state need do
// so only once in an epoch.
func (j *Journal) Epoch() uint64 { return j.epoch + 1 }

// A Savepoint is a place in a journal. The zero Savepoint is its beginning.
type Savepoint int

// Savepoint returns the present place.
func (j *Journal) Savepoint() Savepoint {
	j.epoch++
	return Savepoint(len(j.entries))
}

// Rollback undoes the changes since a savepoint, newest first.
func (j *Journal) Rollback(to Savepoint) {
	j.epoch++
	for i := len(j.entries) - 1; i >= int(to); i-- {
		e := j.entries[i]
		if e.undoer == 0 {
			last := len(j.calls) - 1
			j.calls[last]()
			j.calls[last] = nil
			j.calls = j.calls[:last]
		} else {
			j.undoers[e.undoer-1](e.id, e.number, j.data[e.dataStart:])
		}
		j.data = j.data[:e.dataStart]
	}
	j.entries = j.entries[:to]
}

// Reset keeps the changes so far for good.
func (j *Journal) Reset() {
	const keptEntries, keptBytes = 1 << 15, 1 << 20
	j.epoch++
	if len(j.calls) > 0 {
		clear(j.calls)
		j.calls = j.calls[:0]
	}
	if cap(j.entries) > keptEntries || cap(j.data) > keptBytes {
		j.entries, j.data, j.calls = nil, nil, nil
	}
	j.entries = j.entries[:0]
	j.data = j.data[:0]
}
