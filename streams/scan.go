package streams

import (
	"cmp"
	"iter"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// ErrCursor is matched by the error for a cursor that is damaged, that another table, query or database gave,
// or that is from history which a restore or a rebuild has lost. It matches [streambed.ErrInvalid] too.
var ErrCursor = run.ErrCursor

// A Query chooses rows by their keys: a table's own, or an index's. A row must meet every condition that is set,
// so the zero Query has all the rows, in the order of [KTable.All].
type Query[K any] struct {
	// Key asks for the rows of one key.
	Key *K
	// From and Below ask for the keys from the one up to, but not including, the other.
	From, Below *K
	// Prefix asks for the strings or bytes that begin with it. If PrefixFields is set, it asks for the structs or
	// slices whose first so many fields or elements equal its own. The first field of a [Windowed] is its Key.
	Prefix       *K
	PrefixFields int
	// Reverse begins with the last row.
	Reverse bool
	// Limit is the most rows to give. Zero means 100 for a page, and otherwise no limit.
	Limit int
	// After is the cursor to go on from, or empty for the beginning. Only Limit may differ from the query that gave it.
	After string
	// Bookmarks has [Watch] say when it has caught up: see Change.Bookmark. Other calls ignore it.
	Bookmarks bool
}

// A Searchable is a [KTable], whose rows are found by their keys, or a [KIndex], whose rows are found by an I.
type Searchable[I, K, V any] interface {
	searched(*I, *K, *V) *handle
}

func (t KTable[K, V]) searched(*K, *K, *V) *handle { return t.h }

// Scan yields the rows that a query asks for. An error ends the loop.
//
// It reads up to 256 rows at a time, and holds nothing while the body of the loop runs. So a longer loop
// sees later rounds as it goes, unless it is given a [View].
func Scan[I, K, V any](from State, in Searchable[I, K, V], q Query[I]) iter.Seq2[Row[K, V], error] {
	return yieldRows[K, V](selectionOf(&q).of(handleOf(in)).scan(from))
}

// A Page is some of the rows of a query, all as of one instant.
type Page[K, V any] struct {
	// Rows is empty, but not nil, if there are none.
	Rows []Row[K, V]
	// Next is the Query.After of the next page, and is empty on the last. It needs no escaping in a URL, and lasts
	// through restarts. It is not encrypted, and holds the keys of this page's last row.
	Next string
}

// ScanPage returns the first Limit rows that a query asks for, and the cursor of those that follow.
func ScanPage[I, K, V any](from State, in Searchable[I, K, V], q Query[I]) (Page[K, V], error) {
	found := []Row[K, V]{}
	next, err := selectionOf(&q).of(handleOf(in)).page(from, func(k, v untyped.Ref) {
		found = append(found, Row[K, V]{*untyped.As[K](k), *untyped.As[V](v)})
	})
	if err != nil {
		return Page[K, V]{}, err
	}
	return Page[K, V]{found, next}, nil
}

func handleOf[I, K, V any](in Searchable[I, K, V]) *handle {
	if isNil(in) {
		return nil
	}
	return in.searched(nil, nil, nil)
}

// A selection is a Query without its type.
type selection struct {
	key, from, below, prefix untyped.Ref
	prefixFields, limit      int
	reverse, bookmarks       bool
	after                    string
}

func selectionOf[K any](q *Query[K]) *selection {
	return &selection{
		key: untyped.To(q.Key), from: untyped.To(q.From), below: untyped.To(q.Below), prefix: untyped.To(q.Prefix),
		prefixFields: q.PrefixFields, limit: q.Limit, reverse: q.Reverse, after: q.After, bookmarks: q.Bookmarks,
	}
}

func isSet(r untyped.Ref) bool { return r != untyped.Ref{} }

// keys is the selection's keyRange.
func (s *selection) keys(keys *state.Keys) (layout.KeyRange, error) {
	var failure error
	stored := func(key untyped.Ref) []byte {
		if !isSet(key) {
			return nil
		}
		encoded, err := storedKey(keys, key)
		failure = cmp.Or(failure, err)
		return encoded
	}
	chosen := layout.KeyRange{Lower: stored(s.from), Upper: stored(s.below), Reverse: s.reverse}
	if isSet(s.key) {
		chosen = chosen.Within(layout.OnlyKey(stored(s.key)))
	}
	if isSet(s.prefix) {
		prefixed, err := keys.Prefixed(s.prefix, s.prefixFields)
		if err != nil {
			return chosen, errs.New(errs.Invalid, "Query.Prefix: %w", err)
		}
		chosen = chosen.Within(prefixed)
	}
	return chosen, failure
}

// A search is a selection of one table or index, or what is wrong with it.
type search struct {
	run.Search
	err error
}

func (s *selection) of(h *handle) search {
	found := search{Search: run.Search{Node: h.orZero().step.node, Keys: s.keys, Limit: s.limit, After: s.after}}
	switch {
	case s.limit < 0:
		found.err = errs.New(errs.Invalid, "Query.Limit is %d; use a number of rows, or zero for the default", s.limit)
	case s.prefixFields < 0 || s.prefixFields > 0 && !isSet(s.prefix):
		found.err = errs.New(errs.Invalid, "Query.PrefixFields is %d; use a number of the fields of Query.Prefix, and set that too", s.prefixFields)
	}
	return found
}

//go:noinline
func (s search) scan(from State) rowScan {
	return func(visit func(k, v untyped.Ref) bool) error {
		switch {
		case s.err != nil:
			return s.err
		case from == nil:
			return errNoState
		}
		return s.Scan(from.open, visit)
	}
}

func (s search) page(from State, visit func(k, v untyped.Ref)) (next string, err error) {
	const defaultPageRows = 100
	if s.err != nil {
		return "", s.err
	}
	s.Limit = cmp.Or(s.Limit, defaultPageRows)
	err = withView(from, func(view *run.View) (err error) {
		next, err = s.Page(view, visit)
		return err
	})
	return next, err
}
