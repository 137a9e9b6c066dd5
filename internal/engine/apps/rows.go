package apps

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	// MaxRows is the most rows that a page has, and what a limit of zero means.
	MaxRows = 1000
	// A page ends with the row that takes it to this many stored bytes.
	pageBytes = 4 << 20
)

// A Row is a row of a table, or a version of one.
type Row struct {
	Key render.Shown
	// KeyText is what to give Get for this key.
	KeyText string
	// Value is Null for a version that deleted the key.
	Value render.Shown
	// Time is the row's timestamp. It may be outside the years that JSON takes for a time.
	Time   time.Time
	Window *Window
}

// A Window is the window, or the session, of a row's key.
type Window struct {
	Start time.Time
	End   time.Time
	// Inner is set if the key already had a window when it was put in this one.
	Inner *Window
}

// A Page is some rows, as of one instant.
type Page struct {
	Rows []Row
	// Next is the cursor of the rows that follow, or empty if there are none. It is safe in a URL.
	Next string
}

// Scan returns up to limit rows of a table, in the order of streams.KTable.All. cursor
// is empty for the first rows, or comes from a page or from [Store.CursorAt].
func Scan(ctx context.Context, db *engine.DB, app, table, cursor string, limit int) (Page, error) {
	return read(ctx, db, app, table, cursor, limit, func(t *reader) ([]span, error) {
		return []span{{t.prefix, store.After(t.prefix)}}, nil
	})
}

// Get is [Scan] for one key, typed as for [render.Parse]. The page is empty if the key
// has no row. It has several for a key's windows, oldest first, and for the versions
// of a versioned table, newest first.
func Get(ctx context.Context, db *engine.DB, app, table, key, cursor string, limit int) (Page, error) {
	return read(ctx, db, app, table, cursor, limit, func(t *reader) (spans []span, _ error) {
		t.history = t.Versioned
		if t.history {
			t.prefix[len(t.prefix)-1] = layout.PartHistory
		}
		readings, err := render.Readings(t.KeyCodec, key)
		for _, encoded := range readings {
			spans = append(spans, t.spanOf(encoded))
		}
		slices.SortFunc(spans, func(a, b span) int { return bytes.Compare(a.lower, b.lower) })
		return slices.CompactFunc(spans, func(a, b span) bool { return bytes.Equal(a.lower, b.lower) }), err
	})
}

// CursorAt returns the cursor at which [Scan] begins with a key, or the one after it.
func (s Store) CursorAt(key string) (string, error) {
	encoded, err := render.Parse(s.KeyCodec, key)
	if err != nil {
		return "", err
	}
	return base64.RawURLEncoding.EncodeToString(storedKey(s.KeyCodec, encoded, s.windows)), nil
}

// storedKey returns a key as it is stored or, if windows follow it, what all of them
// begin with. It changes encoded.
func storedKey(codec string, encoded []byte, windows int) []byte {
	layout.OrderOf(codec).Apply(encoded)
	if windows == 0 {
		return encoded
	}
	key := layout.AppendKey(nil, encoded)
	for range windows - 1 {
		key = layout.AppendKeyPrefix(nil, key)
	}
	return key
}

// A span is the stored keys from lower up to, but not including, upper.
type span struct{ lower, upper []byte }

// A reader decodes one part of a store.
type reader struct {
	Store
	prefix  []byte
	history bool // the part has versions rather than rows
}

func (v *view) reader(table string) (*reader, error) {
	stored, ok := v.catalog.Stores[table]
	switch {
	case !ok:
		return nil, errs.New(errs.NotFound, "application %s has no table %.300q; %s", v.name, table, v.tables())
	case !stored.HasRows():
		return nil, errs.New(errs.Invalid, "store %s is the working state of a %s, which has no rows to read; %s",
			table, stored.Kind, v.tables())
	case stored.Rebuilding:
		return nil, errs.New(errs.Invalid, "table %s is not yet rebuilt from its changelog; start application %s to finish that",
			table, v.name)
	}
	return &reader{Store: describeStore(table, stored), prefix: append(layout.StorePrefix(v.catalog.ID, stored.ID), layout.PartRows)}, nil
}

// tables says which there are, for an error.
func (v *view) tables() string {
	var names []string
	for name, s := range v.catalog.Stores {
		if s.HasRows() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		return "the application keeps no tables"
	}
	return "choose from " + strings.Join(names, ", ")
}

func (t *reader) spanOf(encoded []byte) span {
	windows := t.windows
	if t.history {
		windows++
	}
	lower := slices.Concat(t.prefix, storedKey(t.KeyCodec, encoded, windows))
	if windows == 0 {
		return span{lower, slices.Concat(lower, []byte{0})}
	}
	return span{lower, store.After(lower)}
}

// read returns a page of the spans that choose gives, which are in order.
func read(ctx context.Context, db *engine.DB, app, table, cursor string, limit int, choose func(*reader) ([]span, error),
) (Page, error) {
	from, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return Page{}, errs.New(errs.Invalid, "%.80q is not a cursor; use the one that came with the previous page, or none", cursor)
	}
	if limit <= 0 || limit > MaxRows {
		limit = MaxRows
	}
	v, err := open(ctx, db, app)
	if err != nil {
		return Page{}, err
	}
	defer v.close()
	t, err := v.reader(table)
	if err != nil {
		return Page{}, err
	}
	spans, err := choose(t)
	if err != nil {
		return Page{}, err
	}
	return t.page(v.src, spans, slices.Concat(t.prefix, from), limit)
}

func (t *reader) page(src store.Source, spans []span, from []byte, limit int) (Page, error) {
	page, size := Page{Rows: []Row{}}, 0
	visit := func(key, value []byte) error {
		key = key[len(t.prefix):]
		if len(page.Rows) == limit || size >= pageBytes {
			page.Next = base64.RawURLEncoding.EncodeToString(key)
			return store.Stop
		}
		row, err := t.row(key, value)
		if err != nil {
			return errs.New(errs.Corrupt, "table %s is damaged: %w; reset its application to compute it again", t.Name, err)
		}
		page.Rows = append(page.Rows, row)
		size = size + len(key) + len(value)
		return nil
	}
	for _, s := range spans {
		if bytes.Compare(from, s.lower) > 0 {
			s.lower = from
		}
		if page.Next == "" && bytes.Compare(s.lower, s.upper) < 0 {
			if err := store.Scan(src, s.lower, s.upper, visit); err != nil {
				return Page{}, err
			}
		}
	}
	return page, nil
}

func (t *reader) row(key, value []byte) (row Row, err error) {
	var at int64
	if t.history {
		key, at, value, err = splitVersion(key, value)
	} else {
		at, value, err = layout.SplitRow(value)
	}
	if err != nil {
		return Row{}, err
	}
	window := &row.Window
	for range t.windows {
		var start, end int64
		if key, start, end, err = layout.CutWindow(key); err != nil {
			return Row{}, err
		}
		*window = &Window{Start: clock.Time(start), End: clock.Time(end)}
		window = &(*window).Inner
	}
	key = layout.OrderOf(t.KeyCodec).Undo(key)
	row.Key, row.KeyText = render.Show(t.KeyCodec, key), render.Key(t.KeyCodec, key)
	row.Value, row.Time = render.Show(t.ValueCodec, value), clock.Time(at)
	return row, nil
}

// splitVersion takes an entry of a history apart. The value of a deletion is nil.
func splitVersion(storedKey, stored []byte) (key []byte, at int64, value []byte, _ error) {
	key, inverted, _, err := layout.CutWindow(storedKey)
	switch {
	case len(stored) == 0:
		err = errors.New("a stored version is empty")
	case stored[0] == layout.Present:
		value = stored[1:]
	}
	return key, ^inverted, value, err
}
