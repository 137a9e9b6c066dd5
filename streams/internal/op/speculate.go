package op

import (
	"bytes"
	"time"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

const (
	// slowFold is the time for one fold over which sharing them saves more than it costs.
	slowFold = 1500 * time.Nanosecond
	// One fold in foldsPerSample is timed.
	foldsPerSample = 64
	// maxSpeculatedBytes bounds what one goroutine keeps of the rows that it works out.
	maxSpeculatedBytes = 1 << 20
	// maxSpeculationTime bounds how long Close waits for that.
	maxSpeculationTime = 100 * time.Millisecond
)

// A speculator shares out an aggregation whose fold is slow. Before the records of a chunk take their turns, each
// goroutine works out what they will make of some of the keys, and changes nothing. At its turn a record uses its
// result if the row is what was assumed, which it is unless some record has failed. Otherwise it is folded anew.
type speculator struct {
	*keeper
	folder *Folder
	// foldTimes are the latest samples. One alone may have been interrupted.
	foldTimes [2]time.Duration
	folds     int

	guesses []guess // by the record's index
	values  *untyped.Column
}

type guess struct {
	row           state.RowID
	ready         bool
	before, after encodedRow
}

type encodedRow struct {
	value  []byte
	time   int64
	exists bool
}

func newSpeculator(k *keeper, folder *Folder) *speculator {
	s := &speculator{keeper: k, folder: folder, values: k.Values.Type.NewColumn()}
	k.step.Preview.Speculate = s.speculate
	return s
}

func (s *speculator) speculate(in *flow.Columns) {
	s.guesses = s.guesses[:0]
	s.values.Free()
	mayGrow := !s.eachValueIsRead && !s.Values.Type.Flat()
	if mayGrow || min(s.foldTimes[0], s.foldTimes[1]) < slowFold {
		return
	}
	keys := s.step.Preview.Results
	s.guesses = append(s.guesses, make([]guess, len(keys.Outcomes))...)
	s.values.Grow(len(s.guesses))
	for i, outcome := range keys.Outcomes {
		if outcome == flow.Kept {
			s.guesses[i].row = s.rows.OpenHashed(keys.Hashes[i], keys.StoredKeys[i])
		}
	}
	began := time.Now()
	flow.Share(in.Tasks, func(task int) {
		latest, size := map[state.RowID]encodedRow{}, 0
		for i, outcome := range keys.Outcomes {
			if outcome != flow.Kept || int(keys.Hashes[i]>>16)%in.Tasks != task {
				continue
			}
			size += s.guess(i, in, latest)
			if size >= maxSpeculatedBytes || time.Since(began) >= maxSpeculationTime {
				return
			}
		}
	})
}

// guess works out one record's result, and returns its size. A failure is left for the record's turn to meet.
func (s *speculator) guess(index int, in *flow.Columns, latest map[state.RowID]encodedRow) (size int) {
	var err error
	defer flow.Recover(&err)
	g := &s.guesses[index]
	before, known := latest[g.row]
	if !known {
		before.value, before.time, before.exists = s.rows.Get(g.row)
		before.value = bytes.Clone(before.value)
	}
	total := sum{s.values.At(index), before.time, before.exists}
	if before.exists && s.Values.Decode(before.value, total.value) != nil {
		return 0
	}
	total.add(s.Values.Type, in.Keys.At(index), &addend{s.folder, in.Values.At(index), in.Times[index]})
	g.before, g.after = before, encodedRow{time: total.time, exists: total.exists}
	if total.exists {
		g.after.value, err = state.AppendValue(nil, s.Values, total.value)
	}
	if err == nil {
		g.ready, latest[g.row] = true, g.after
	}
	return len(g.before.value) + len(g.after.value)
}

// fold is that of the keeper, for a record whose result may have been worked out.
func (s *speculator) fold(e *flow.Event, row state.RowID) {
	s.folds++
	switch {
	case s.folds%foldsPerSample == 0:
		s.foldTimed(e, row)
	case !s.useGuess(e, row):
		s.keeper.fold(&e.Meta, e.Key, row, addend{s.folder, e.Value, e.Time})
	}
}

func (s *speculator) foldTimed(e *flow.Event, row state.RowID) {
	timed := *s.folder
	timed.Fold = func(key, v, accumulator untyped.Ref, exists bool) bool {
		began := time.Now()
		keep := s.folder.Fold(key, v, accumulator, exists)
		s.foldTimes = [...]time.Duration{s.foldTimes[1], time.Since(began)}
		return keep
	}
	s.keeper.fold(&e.Meta, e.Key, row, addend{&timed, e.Value, e.Time})
}

func (s *speculator) useGuess(e *flow.Event, row state.RowID) (used bool) {
	index := s.step.Graph.Row
	if s.step.Preview.Results == nil || index >= len(s.guesses) || !s.guesses[index].ready {
		return false
	}
	g := &s.guesses[index]
	value, time, exists := s.rows.Get(row)
	if exists != g.before.exists || exists && (time != g.before.time || !bytes.Equal(value, g.before.value)) {
		return false
	}
	m := e.At(g.after.time)
	m.Tombstone = !g.after.exists
	s.write(&m, e.Key, row, s.values.At(index))
	return true
}
