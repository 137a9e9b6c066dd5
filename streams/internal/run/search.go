package run

import (
	"errors"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// ErrCursor is streams.ErrCursor.
var ErrCursor = errs.New(errs.Invalid, "the cursor is damaged, or belongs elsewhere")

// A Search is a streams.Query of one table, index or processor's store.
type Search struct {
	Node *Node
	// Keys returns the stored keys that are asked for.
	Keys func(*state.Keys) (layout.KeyRange, error)
	// Limit is zero for none.
	Limit int
	// After is a cursor, or empty.
	After string
	// OneInstant has a scan keep its view until it has read its last batch.
	OneInstant bool
}

// An Opener returns a view, and the function that ends its use. That is nil if the view is a user's.
type Opener func() (_ *View, done func(), _ error)

// Query returns a query of a table, an index or a processor's store.
func (v *View) Query(n *Node) (*op.Query, error) {
	g, err := v.Graph(n)
	if err != nil {
		return nil, err
	}
	switch result := g.Results[n.ID]; {
	case result.Index != nil:
		return result.Index.Query(v), nil
	case result.Store != nil:
		return result.Store.Query(v), nil
	default:
		return result.Table.Query(v), nil
	}
}

// A scanner reads the rows of a search, a batch at a time.
type scanner struct {
	Search
	open Opener
	view *View // nil between two batches, unless it is kept
	done func()

	// all has the places of the search's rows, and rest those that are yet to be read.
	all, rest layout.KeyRange
	begun     bool
}

// Scan visits the rows until visit returns false.
func (s Search) Scan(open Opener, visit func(key, v untyped.Ref) bool) error {
	sc := scanner{Search: s, open: open}
	count := 0
	return sc.each(s.Limit, func(_ []byte, key, v untyped.Ref) bool {
		count++
		return visit(key, v) && count != s.Limit
	})
}

// Page visits up to Limit rows, which must not be zero. It returns the cursor after them if more rows follow.
func (s Search) Page(view *View, visit func(key, v untyped.Ref)) (next string, _ error) {
	sc := scanner{Search: s, open: func() (*View, func(), error) { return view, nil, nil }}
	var last []byte
	count, more := 0, false
	err := sc.each(min(s.Limit, state.BatchRows)+1, func(place []byte, key, v untyped.Ref) bool {
		more = count == s.Limit
		if !more {
			count, last = count+1, place
			visit(key, v)
		}
		return !more
	})
	if err != nil || !more {
		return "", err
	}
	cursors, err := view.cursors(layout.PageCursor, s.Node, sc.all)
	if err != nil {
		return "", err
	}
	cursor := layout.Cursor{Seen: cursors.log.LatestSeq(), InRows: true, Key: last}
	return cursor.Text(cursors.scope), nil
}

// each is told how many rows are likely to be enough, or zero.
func (s *scanner) each(enough int, visit func(place []byte, key, v untyped.Ref) bool) error {
	defer s.closeView()
	limit := state.BatchRows
	if enough > 0 {
		limit = min(enough, limit)
	}
	for more := true; more; limit = state.BatchRows {
		q, err := s.query()
		if err != nil {
			return err
		}
		var batch []op.Found
		batch, more, err = q.Read(s.rest, limit)
		if err != nil {
			return err
		}
		s.leaveView(more)
		for _, found := range batch {
			s.rest = s.rest.After(found.Place)
			key, v, exists, err := q.Decode(found)
			if err != nil || exists && !visit(found.Place, key, v) {
				return err
			}
			if s.view != nil {
				s.view.progress.Add(1)
			}
		}
	}
	return nil
}

// query opens a view, if there is none.
func (s *scanner) query() (_ *op.Query, err error) {
	if s.view == nil {
		s.view, s.done, err = s.open()
		if err != nil {
			return nil, err
		}
	}
	q, err := s.view.Query(s.Node)
	if err != nil || s.begun {
		return q, err
	}
	keys, err := s.Keys(q.SearchKeys())
	if err != nil {
		return nil, err
	}
	s.begun, s.all = true, q.Places(keys)
	s.rest = s.all
	if s.After == "" {
		return q, nil
	}
	cursors, err := s.view.cursors(layout.PageCursor, s.Node, s.all)
	if err != nil {
		return nil, err
	}
	cursor, err := cursors.parse(s.After)
	s.rest = s.rest.After(cursor.Key)
	return q, err
}

// leaveView comes before the caller's code, which may take any time, and may call Erase.
func (s *scanner) leaveView(more bool) {
	switch {
	case !more || !s.OneInstant:
		s.closeView()
	case s.done != nil:
		s.view.giveWayIfStuck()
	}
}

func (s *scanner) closeView() {
	if s.done != nil {
		s.done()
	}
	s.view, s.done = nil, nil
}

// cursors are those of one query.
type cursors struct {
	log   *topiclog.Log
	scope []byte
}

func (v *View) cursors(kind byte, n *Node, places layout.KeyRange) (cursors, error) {
	g, err := v.Graph(n)
	if err != nil {
		return cursors{}, err
	}
	var id tableID
	if g.Table(n) != nil {
		id = g.tableID(n)
	} else {
		id.store = string(g.Step(n).Store.Prefix())
	}
	return cursors{v.app.db.Log(), layout.Scope(kind, []byte(id.store), id.variant, places)}, nil
}

func (c cursors) parse(text string) (layout.Cursor, error) {
	cursor, ok := layout.ParseCursor(text, c.scope)
	if !ok {
		return cursor, errs.New(ErrCursor, "cursor %.40q is damaged, is another query's, or is from before its table was rebuilt; "+
			"use it with the table, keys and direction that gave it, or start again without one", text)
	}
	err := c.log.CheckSeq(cursor.Seen)
	if errors.Is(err, errs.Conflict) {
		return cursor, errLostCursor
	}
	return cursor, err
}

var errLostCursor = errs.New(ErrCursor,
	"the cursor is another database's, or a restore or a crash has lost what it had seen; start again without one")

// A tableID tells a table from the others of its database, from one start to the next.
type tableID struct {
	// store is the prefix of the store that has its rows.
	store string
	// variant is zero unless the table is derived. Derived tables have no names, so they go by their
	// order among those of one store, and by how many those are.
	variant uint64
}

func (g *Graph) tableID(n *Node) tableID {
	table := g.Table(n)
	id := tableID{store: string(table.Store().Prefix())}
	if !table.IsDerived() {
		return id
	}
	var all, earlier uint64
	for i, other := range g.Results {
		if other.Table == nil || !other.Table.IsDerived() || other.Table.Store() != table.Store() {
			continue
		}
		all++
		if i < n.ID {
			earlier++
		}
	}
	id.variant = all<<32 | earlier
	return id
}
