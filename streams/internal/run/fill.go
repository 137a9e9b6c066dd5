package run

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/op"
)

// A filler builds a store from the rows of the tables that feed it. The live executor gives it those in the order
// of their keys, some after each round. Meanwhile the store gets the changes to the rows that it has had, and
// emits nothing. Stores are filled one after another, so those below it get its rows in their turn.
type filler struct {
	node *Node
	// walks has one for each table whose rows the store needs.
	walks []*walk
	// holdsInput says that older steps need what the store emits, so no input is taken until it is filled.
	holdsInput bool

	// The place is stored with each round: the walk, how many rows the store has had, and the least key that it has not.
	walk, rows int64
	next       []byte
	begun      bool
	isFilled   bool
	// unsure marks an index that an earlier start began, perhaps with another function.
	unsure bool
	// total is how many rows it will have had, or zero until they are counted.
	total atomic.Int64

	feeding bool // a row of the walk is in hand
	covered bool // the store has had the row whose change is in hand
	key     []byte
}

// A walk is the way from a table to the store.
type walk struct {
	rows *op.Walk
	// path begins with the table and ends with the store. The steps between them keep nothing.
	path []*Node
}

// A round of filling ends at one of these bounds, which keep it from holding the input up for long.
const maxFillTime, maxFillRows = 100 * time.Millisecond, 1 << 16

// addFillers gives the live executor one for each of its stores that is behind.
func (x *executor) addFillers() error {
	a := x.app
	behind := x.section.nodes.where(func(n *Node) bool { return n.Store != nil && a.catalog.Stores[n.Store.Name].Backfilling })
	for _, n := range behind.sorted() {
		f := &filler{node: n}
		below := linksOf(a.nodes).below(setOf(n)).without(behind)
		f.holdsInput = below.has(hasStore) || below.has(isOutput)
		stored, ok, err := a.db.Store().Get(a.fillKey(a.catalog.Stores[n.Store.Name].ID))
		if ok {
			f.next, err = layout.CutInts(stored, &f.walk, &f.rows)
		}
		if err != nil || f.walk < 0 {
			return a.damaged()
		}
		f.unsure = ok && n.isIndex()
		f.connect(x.graph)
		x.fillers = append(x.fillers, f)
	}
	return nil
}

func (a *App) fillKey(storeID uint64) []byte {
	return appendInts(a.keysIn(0).part(layout.PartFilled), int64(storeID))
}

// connect puts gates on the ways into the store, and out of it.
func (f *filler) connect(g *Graph) {
	n, step := f.node, g.Step(f.node)
	step.GateReaders(func(*flow.Step, *flow.Event) bool { return f.isFilled })
	for i, in := range n.Inputs {
		if n.isIndex() {
			in = in.keeper()
		}
		w := &walk{path: []*Node{in, n}}
		for g.Table(w.path[0]) == nil {
			w.path = slices.Insert(w.path, 0, w.path[0].Inputs[0])
		}
		w.rows = g.Table(w.path[0]).NewWalk(g.Step(w.path[1]))
		w.rows.OpensRows = len(w.path) > 2
		if n.Store.Kind == layout.KindSuppression {
			w.rows.WriteTo(g.Table(n)) // old rows have waited long enough
		}
		if i == 0 || n.Store.Join == layout.OuterJoin {
			f.walks = append(f.walks, w)
		}
		for j, from := range w.path[:len(w.path)-1] {
			g.Step(from).GateReaders(f.gate(w, g.Step(w.path[j+1]), j == 0, j == len(w.path)-2))
		}
	}
}

// gate returns that for one step of a walk's path, given the next.
func (f *filler) gate(w *walk, next *flow.Step, isFirst, isLast bool) func(*flow.Step, *flow.Event) bool {
	return func(reader *flow.Step, e *flow.Event) bool {
		switch {
		case f.isFilled:
			return true
		case f.feeding:
			return reader == next || len(f.node.Inputs) > 1
		case reader != next:
			return true
		case isFirst:
			f.covered = f.covers(w, e)
		}
		return f.covered || !isLast
	}
}

// covers reports whether the store is to get a change. It does a join or an index no harm to get a row twice.
func (f *filler) covers(w *walk, e *flow.Event) bool {
	if len(f.node.Inputs) > 1 || f.node.isIndex() {
		return f.begun || f.rows > 0
	}
	var err error
	f.key, err = w.rows.Keys().Append(f.key[:0], e.Key)
	return err == nil && bytes.Compare(f.key, f.next) < 0
}

func (x *executor) fillsFirst() bool {
	return slices.ContainsFunc(x.fillers, func(f *filler) bool { return f.holdsInput })
}

// fillFirst fills the stores that hold the input up.
func (x *executor) fillFirst() error {
	for x.fillsFirst() {
		if x.app.isClosing() {
			return errHalted
		}
		if err := x.fillSome(); err != nil {
			return err
		}
		if err := x.haltIfAsked(false); err != nil {
			return err
		}
	}
	return nil
}

// isTimeToFill lets input that is waiting go first, for as long as the last round of filling took.
func (x *executor) isTimeToFill() bool {
	if len(x.fillers) == 0 || x.app.isClosing() {
		return false
	}
	inputWaits := len(x.reader.filled) > 0 || x.chunk != nil
	return !inputWaits || !time.Now().Before(x.nextFill)
}

// fillSome commits a round that gives the first filler some rows. It must follow a commit, so that they are all stored.
func (x *executor) fillSome() error {
	a, f, began := x.app, x.fillers[0], time.Now()
	defer func() {
		x.nextFill = time.Now().Add(time.Since(began))
		x.section.changed.Notify() // for another round, though there be no input
	}()
	if !f.begun {
		f.begun = true
		x.countRows(f)
	}
	if err := cmp.Or(x.recheck(f), x.feed(f)); err != nil {
		return lostRound{x.explain(err)}
	}
	key, place := a.fillKey(x.section.storeIDs[f.node.Store.Name]), append(appendInts(nil, f.walk, f.rows), f.next...)
	if f.walk < int64(len(f.walks)) || f.unsure {
		x.moreOps = append(x.moreOps, store.Funcs{OnApply: func(w *store.Writer) { w.Set(key, place) }})
		a.showProgress(f.progress(), f.node)
		return x.commitRound(x.rounds.partial, ticket{})
	}
	a.markBackfilled(f.node)
	x.moreOps = append(x.moreOps, store.Funcs{OnApply: func(w *store.Writer) { w.Delete(key) }}, a.catalog.Save(a.name))
	if err := x.commitRound(x.rounds.partial, ticket{}); err != nil {
		return err
	}
	if err := x.rounds.awaitLanding(); err != nil {
		return lostRound{err}
	}
	f.isFilled, x.fillers = true, x.fillers[1:]
	a.openForQueries(f.node)
	return nil
}

// recheck has an index take all its rows again, if some of those that it has taken are out of place.
func (x *executor) recheck(f *filler) error {
	if !f.unsure || f.walk == 0 {
		return nil
	}
	f.unsure = false
	agrees, err := x.graph.Results[f.node.ID].Index.Agrees(x.app.db.Store())
	if !agrees {
		f.walk, f.rows = 0, 0
	}
	return err
}

func (f *filler) progress() Progress {
	if total := f.total.Load(); total > 0 {
		return Progress{Done: f.rows, Total: max(total, f.rows)}
	}
	return Progress{Done: f.rows}
}

// feed gives the store as many rows as a round has room for.
func (x *executor) feed(f *filler) (err error) {
	if f.walk >= int64(len(f.walks)) {
		return nil
	}
	g, began, rows := x.graph, time.Now(), 0
	origin := g.Origin
	g.Origin, f.feeding = flow.Origin{}, true
	defer func() { g.Origin, f.feeding = origin, false }()
	f.next, err = f.walks[f.walk].rows.From(x.app.db.Store(), f.next, func() (more bool) {
		const timedEvery = 256
		x.keepOutputs()
		g.State.Trim()
		rows++
		return rows < min(maxFillRows, x.app.opts.MaxRoundRecords) && !g.State.Full() && (rows%timedEvery != 0 || time.Since(began) < maxFillTime)
	})
	f.rows += int64(rows)
	if f.next == nil {
		f.walk++
	}
	return err
}

// countRows has another goroutine find the filler's total.
func (x *executor) countRows(f *filler) {
	total, from, walks := f.rows, f.next, f.walks[min(f.walk, int64(len(f.walks))):]
	x.background(func(ctx context.Context) {
		for _, w := range walks {
			rows, err := w.rows.Count(ctx, x.app.db.Store(), from)
			if err != nil {
				return // the walk meets that too
			}
			total, from = total+rows, nil
		}
		f.total.Store(total)
	})
}
