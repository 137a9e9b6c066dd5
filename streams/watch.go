package streams

import (
	"context"
	"iter"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/run"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A Change is the latest state of one key of a watched table.
type Change[K, V any] struct {
	Key K
	// Value belongs to the caller. It is the zero value if Deleted.
	Value   V
	Deleted bool
	// Cursor is the Query.After that resumes the watch after this change, also after a restart. It needs no escaping in a URL.
	Cursor string
	// Bookmark marks a change that has only a Cursor, and says that the watcher has caught up. With Query.Bookmarks, one follows
	// the first rows, even if there are none, and another whenever changes to other rows have made the last cursor old.
	Bookmark bool `json:",omitempty"`
}

// Watch yields a table's rows in the order of their keys, and then its changes as they become durable. Whoever applies
// them in turn has a copy of the table. One query may be given, to resume from a cursor, to watch only some keys, or
// to stop at a Limit.
//
// A watcher holds nothing up. A slow one skips to each key's latest value, and may be given a value twice, or the deletion
// of a row that it never saw. One that is further behind than Options.MaxChangedKeys, or has missed what Erase removed, gets
// [streambed.ErrTrimmed]: discard the copy, and watch again without a cursor.
//
// An error ends the loop. When ctx ends or the application stops, it is theirs.
func Watch[K, V any](ctx context.Context, app *App, table KTable[K, V], query ...Query[K]) iter.Seq2[Change[K, V], error] {
	chosen := &selection{}
	if len(query) > 0 {
		chosen = selectionOf(&query[0])
	}
	return func(yield func(Change[K, V], error) bool) {
		err := app.watch(ctx, table.h, chosen, len(query), func(c run.Change) bool {
			change := Change[K, V]{Deleted: c.Deleted, Cursor: c.Cursor, Bookmark: c.Bookmark}
			if !c.Bookmark {
				change.Key = *untyped.As[K](c.Key)
			}
			if !c.Bookmark && !c.Deleted {
				change.Value = *untyped.As[V](c.Value)
			}
			return yield(change, nil)
		})
		if err != nil {
			yield(Change[K, V]{}, err)
		}
	}
}

func (a *App) watch(ctx context.Context, table *handle, chosen *selection, queries int, visit func(run.Change) bool) error {
	s := chosen.of(table)
	switch {
	case !a.started():
		return errNotStarted
	case queries > 1:
		return errs.New(errs.Invalid, "Watch was given %d queries; put all the conditions into one", queries)
	case chosen.reverse:
		return errs.New(errs.Invalid, "Watch cannot go in reverse; leave Query.Reverse out")
	case s.err != nil:
		return s.err
	}
	return a.app.Watch(ctx, s.Search, chosen.bookmarks, visit)
}
