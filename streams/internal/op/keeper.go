package op

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// Codecs say how a table is stored.
type Codecs struct {
	Keys   *state.Keys
	Values *untyped.Codec
}

// A keeper is the output side of an operator that keeps a table in its store. A row is written
// before its change is emitted, so what the change causes sees it.
type keeper struct {
	Codecs
	step *flow.Step
	rows *state.Rows
	// needsOld says that some step asks for old values. eachValueIsRead says that some step sees
	// the value of each update, or looks rows up.
	needsOld, eachValueIsRead bool
	// expires says that retention removes rows from this table.
	expires bool
	// storesInt64 says that values are int64s in the built-in codec, so that a count can be changed in place.
	storesInt64 bool
	// retracting says that an erasure is deleting rows.
	retracting bool
	// growing has the large accumulators that have changed in this round.
	growing map[state.RowID]*accumulator
	// summarizer, if set, takes the place of folders.
	summarizer *summarizer

	key, encoded          []byte
	current, old, decoded untyped.Ref
	event                 flow.Event
	change                flow.Change
}

func newKeeper(step *flow.Step, codecs Codecs) *keeper {
	values := codecs.Values.Type
	k := &keeper{Codecs: codecs, step: step, current: values.New(), old: values.New(), decoded: values.New()}
	k.rows = step.Store.Rows(layout.PartRows, codecs.Values)
	k.rows.BeforeFlush = k.storeAccumulators
	k.event.Change = &k.change
	k.storesInt64 = codecs.Values.Exact() && codecs.Values.Name == "int64"
	return k
}

func (k *keeper) table() *Table { return &Table{Step: k.step, Values: k.Values.Type, keeper: k} }

// open returns a key's place, and leaves its stored form in k.key.
func (k *keeper) open(key untyped.Ref) (_ state.RowID, ok bool) {
	var err error
	k.key, err = k.Keys.Append(k.key[:0], key)
	if !k.step.Check(err) {
		return 0, false
	}
	return k.rows.Open(k.key), true
}

// previewKeys has the keys of the step's records encoded ahead, for openRecord.
func (k *keeper) previewKeys() { k.step.Preview = flow.Preview{Keys: k.Keys, Rows: k.rows} }

// openRecord is open for the key of a record that the step reads. It may leave k.key as it was.
func (k *keeper) openRecord(e *flow.Event) (_ state.RowID, ok bool) {
	if row, ok := k.step.PreviewedRow(); ok {
		return row, true
	}
	return k.open(e.Key)
}

// read sets a variable to a value that belongs to the caller. Without a row it leaves it alone.
func (k *keeper) read(row state.RowID, into untyped.Ref) (time int64, exists bool) {
	if len(k.growing) > 0 {
		k.storeAccumulator(row)
	}
	return k.rows.Decode(row, into)
}

// begin readies the event of a change to a row, before that is made.
func (k *keeper) begin(m *flow.Meta, key untyped.Ref, row state.RowID, withOld bool) {
	k.event.Meta, k.event.Key = *m, key
	k.change = flow.Change{Old: k.old, HadOld: k.rows.Exists(row), Row: row}
	if withOld && k.change.HadOld {
		_, k.change.HadOld = k.read(row, k.old)
	}
}

// write gives a row a value, or deletes it if m is a tombstone, and emits the change.
func (k *keeper) write(m *flow.Meta, key untyped.Ref, row state.RowID, v untyped.Ref) {
	k.begin(m, key, row, k.needsOld)
	if m.Tombstone {
		k.remove(flow.Updated, row)
		return
	}
	var err error
	k.encoded, err = state.AppendValue(k.encoded[:0], k.Values, v)
	if !k.step.Check(err) {
		return
	}
	k.rows.SetDecoded(row, m.Time, k.encoded, v)
	k.event.Value = v
	// A step that takes old values back, or looks rows up, gets a row now from its change and now
	// from the store. The two must be alike even if the codec loses something.
	if k.needsOld && !k.Values.Exact() {
		k.rows.Decode(row, k.decoded)
		k.event.Value = k.decoded
	}
	k.step.Emit(flow.Updated, &k.event)
}

// writeEncoded is write for a value that is at hand as bytes. It is decoded only if some step reads it.
func (k *keeper) writeEncoded(m *flow.Meta, key untyped.Ref, row state.RowID, encoded []byte) {
	k.begin(m, key, row, k.needsOld)
	k.rows.Set(row, m.Time, encoded)
	k.event.Value = k.Values.Type.Zero()
	if k.eachValueIsRead {
		k.rows.Decode(row, k.decoded)
		k.event.Value = k.decoded
	}
	k.step.Emit(flow.Updated, &k.event)
}

// expire removes a row for retention. The event has its last value as the old one.
func (k *keeper) expire(key untyped.Ref, row state.RowID) {
	_, time, _ := k.rows.Get(row)
	k.begin(&flow.Meta{Time: time, Mark: flow.NoMark, Tombstone: true}, key, row, k.step.Readers(flow.Expired) > 0)
	k.remove(flow.Expired, row)
}

// remove follows begin. Deleting a row that is not there is no change.
func (k *keeper) remove(kind flow.Kind, row state.RowID) {
	if !k.change.HadOld {
		return
	}
	if len(k.growing) > 0 {
		k.setGrowing(row, nil)
	}
	k.rows.Delete(row)
	k.event.Value = k.Values.Type.Zero()
	k.step.Emit(kind, &k.event)
}

// A Fold adds a value to an accumulator, which is zero unless it exists. Returning false deletes the row.
type Fold func(key, v, accumulator untyped.Ref, exists bool) (keep bool)

// A Folder is a Fold with the type of the values that it takes.
type Folder struct {
	Fold   Fold
	Values *untyped.Type
	// Counts says that Fold adds one to an int64, whatever the record, and Deletes that it may return false.
	Counts, Deletes bool
}

// An addend is a value to fold into a row.
type addend struct {
	folder *Folder
	value  untyped.Ref
	time   int64
}

// A sum is a row in the making. Its time is the largest that was folded into it.
type sum half

func (s *sum) add(values *untyped.Type, key untyped.Ref, a *addend) {
	if s.exists {
		s.time = max(s.time, a.time)
	} else {
		s.time = a.time
		values.Clear(s.value)
	}
	s.exists = a.folder.Fold(key, a.value, s.value, s.exists)
}

// fold folds values into a row, in order, and emits the change that cause makes.
func (k *keeper) fold(cause *flow.Meta, key untyped.Ref, row state.RowID, addends ...addend) {
	if k.summarizer != nil {
		k.summarizer.addAll(cause, key, row, addends...)
		return
	}
	if k.storesInt64 && len(addends) == 1 && addends[0].folder.Counts {
		k.count(cause, key, row, addends[0].time)
		return
	}
	// An accumulator costs more than it saves a row that changes once in a round.
	if k.rows.HasChanged(row) && k.grows(row, addends) {
		k.grow(cause, key, row, addends)
		return
	}
	s := sum{value: k.current}
	s.time, s.exists = k.read(row, k.current)
	k.foldFrom(&s, cause, key, row, addends...)
}

// foldFrom is fold for a row whose value the caller has put together.
func (k *keeper) foldFrom(s *sum, cause *flow.Meta, key untyped.Ref, row state.RowID, addends ...addend) {
	if k.step.HasFailed() {
		return
	}
	for i := range addends {
		s.add(k.Values.Type, key, &addends[i])
	}
	m := cause.At(s.time)
	m.Tombstone = !s.exists
	k.write(&m, key, row, s.value)
}

// subject describes a row for which work is due, in case that fails.
func (k *keeper) subject(row state.RowID, m flow.Meta) flow.Subject {
	s := flow.Subject{Meta: m, Keys: k.Keys, Key: k.rows.Key(row)}
	if encoded, _, exists := k.rows.Get(row); exists {
		s.Value = encoded
	}
	return s
}
