package run

import (
	"bytes"
	"context"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Change is a streams.Change. Its variables are valid during the call that is given it.
type Change struct {
	Key, Value        untyped.Ref
	Deleted, Bookmark bool
	Cursor            string
}

// A watcher reads a table's rows, and then the rows of the keys that have changed since it began with them. Each batch
// is from a view of its own, which is closed before the batch is handed over. A row may thus be newer than the watcher's
// place among the changes, and then comes again. The application knows only how many watchers there are.
type watcher struct {
	Search
	app     *App
	table   tableID
	keys    layout.KeyRange
	cursors cursors
	// at is its place after the batches that it has read. It has none until placed.
	at     layout.Cursor
	placed bool
	// rowsNext keeps the changes of a busy table from crowding out its rows.
	rowsNext bool
	// given is the change that its latest cursor stands for, and bookmarked says that it has caught up before.
	given      int64
	bookmarked bool
}

// A watchBatch is what a watcher has read from one view.
type watchBatch struct {
	query *op.Query
	rows  []op.Found
	// numbers are those of the rows' changes. There are none if the rows are the table's first.
	numbers []int64
	// more says that there is no need to wait for a round.
	more bool
}

// Watch visits the rows of a search and then their changes, until visit returns false.
func (a *App) Watch(ctx context.Context, s Search, bookmarks bool, visit func(Change) bool) error {
	w := &watcher{Search: s, app: a}
	if err := w.begin(ctx); err != nil {
		return err
	}
	defer a.views.watched.join(w.table, s.Node)()
	a.tickets.Add(1) // the next round begins to record the table's changes
	a.changed.Notify()
	count := 0
	counted := func(c Change) bool {
		count++
		return visit(c) && count != s.Limit
	}
	for {
		a.mu.Lock()
		advanced := a.mu.advanced
		a.mu.Unlock()
		batch, err := w.read(ctx)
		if err != nil {
			return err
		}
		if goOn, err := w.deliver(ctx, batch, counted); !goOn {
			return err
		}
		if batch.more {
			continue
		}
		if bookmarks && !w.bookmark(visit) {
			return nil
		}
		select {
		case <-advanced:
		case <-a.done:
		case <-ctx.Done():
		}
	}
}

// bookmark is for a watcher that has caught up. It reports whether to go on.
func (w *watcher) bookmark(visit func(Change) bool) bool {
	if !w.placed || w.bookmarked && w.given == w.at.Change {
		return true
	}
	w.given, w.bookmarked = w.at.Change, true
	return visit(Change{Bookmark: true, Cursor: w.at.Text(w.cursors.scope)})
}

func (w *watcher) view(ctx context.Context) (*View, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := w.app.Err(); err != nil {
		return nil, err
	}
	return w.app.viewUntil(ctx)
}

func (w *watcher) begin(ctx context.Context) error {
	view, err := w.view(ctx)
	if err != nil {
		return err
	}
	defer view.Close()
	g, err := view.Graph(w.Node)
	if err != nil {
		return err
	}
	w.table = g.tableID(w.Node)
	w.keys, err = w.Keys(g.Table(w.Node).Keys())
	if err != nil {
		return err
	}
	w.cursors, err = view.cursors(layout.WatchCursor, w.Node, w.keys)
	if err != nil || w.After == "" {
		return err
	}
	w.at, err = w.cursors.parse(w.After)
	w.placed = true
	return err
}

func (w *watcher) read(ctx context.Context) (b watchBatch, _ error) {
	view, err := w.view(ctx)
	if err != nil {
		return b, err
	}
	defer view.Close()
	b.query, err = view.Query(w.Node)
	if err != nil {
		return b, err
	}
	changes, err := layout.LoadChanges(view, []byte(w.table.store), w.table.variant)
	w.at.Seen = w.cursors.log.LatestSeq()
	switch {
	case err != nil || changes == nil && !w.placed:
		return b, err
	case !w.placed:
		w.at.Epoch, w.at.Change, w.placed = changes.Epoch, changes.Last, true
		return b, w.readRows(&b, w.keys)
	case changes == nil || changes.Epoch != w.at.Epoch || w.at.Change < changes.Trimmed:
		return b, errs.New(errs.Trimmed, "the watcher of step %s has missed changes, since it is behind by more than Options.MaxChangedKeys, "+
			"or behind an Erase; discard the rows that it gave, and watch again without a cursor", w.Node.Name)
	case w.at.Change > changes.Last:
		return b, errLostCursor
	// Changes wait for the last row, unless a large and busy table would lose them meanwhile.
	case w.at.InRows && (w.rowsNext || changes.Last-w.at.Change <= w.app.maxChangedKeys()/2):
		return b, w.readRows(&b, w.keys.After(w.at.Key))
	}
	return b, w.readChanges(&b, view, changes)
}

func (w *watcher) readRows(b *watchBatch, rest layout.KeyRange) (err error) {
	b.rows, w.at.InRows, err = b.query.Read(rest, state.BatchRows)
	if len(b.rows) > 0 {
		w.at.Key = b.rows[len(b.rows)-1].Key
	}
	b.more, w.rowsNext = true, false
	return err
}

func (w *watcher) readChanges(b *watchBatch, view *View, changes *layout.Changes) error {
	const maxExamined = 16 * state.BatchRows
	examined, size := 0, 0
	err := changes.Since(view, w.at.Change, func(number int64, key []byte) bool {
		w.at.Change = number
		examined++
		// A row that is still to come will be read as it is by then.
		if w.keys.Contains(key) && (!w.at.InRows || bytes.Compare(key, w.at.Key) <= 0) {
			b.rows = append(b.rows, op.Found{Key: append([]byte{}, key...)})
			b.numbers = append(b.numbers, number)
			size += len(key)
		}
		return examined < maxExamined && len(b.rows) < state.BatchRows && size < state.BatchBytes
	})
	if err != nil {
		return err
	}
	filled, err := b.query.Fill(b.rows)
	if filled < len(b.rows) {
		b.rows, w.at.Change = b.rows[:filled], b.numbers[filled-1]
	}
	b.more = w.at.InRows || examined > 0 && w.at.Change < changes.Last
	w.rowsNext = filled > 0
	return err
}

func (w *watcher) deliver(ctx context.Context, b watchBatch, visit func(Change) bool) (goOn bool, _ error) {
	for i, row := range b.rows {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		key, v, exists, err := b.query.Decode(row)
		if err != nil {
			return false, err
		}
		at := w.at
		switch {
		case b.numbers != nil:
			at.Change = b.numbers[i]
		case !exists:
			continue
		case i < len(b.rows)-1:
			at.InRows, at.Key = true, row.Key
		}
		w.given = at.Change
		if !visit(Change{Key: key, Value: v, Deleted: !exists, Cursor: at.Text(w.cursors.scope)}) {
			return false, nil
		}
	}
	return true, nil
}
