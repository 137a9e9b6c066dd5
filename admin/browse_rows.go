package admin

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

const (
	// maxPageItems is the most rows or records that a page has.
	maxPageItems = 1000
	// A page of rows ends with the one that takes it to this many stored bytes.
	maxRowPageBytes = 4 << 20
)

// A RowQuery asks for a page of a table's rows. Keys are written as people type them: ada, 42,
// a struct's fields as ["ada",42], or base64:... for bytes that cannot be typed.
type RowQuery struct {
	App, Table string
	// Key asks for the rows of one key. There are several for a key's windows, oldest first,
	// and for its versions in a versioned table, newest first. Nil asks for every key.
	Key *string
	// From begins the first page at this key, or at the next one after it.
	From *string
	// PageToken is the NextPageToken of the page before, or empty for the first page.
	PageToken string
	// Limit is the most rows that the page has. Zero means 1,000, which is also the largest.
	Limit int
	// ClipBytes clips the text of each key and value. Zero clips nothing.
	ClipBytes int
}

// A RowPage has some rows as of one durable commit, in the order of streams.KTable.All.
type RowPage struct {
	Table Store `json:"table"`
	Rows  []Row `json:"rows"`
	// NextPageToken leads to the rows that follow, and is empty if there are none. It is safe in a URL.
	NextPageToken string `json:"-"`
}

// A Row is a row of a table, or a version of one.
type Row struct {
	Key Content `json:"key"`
	// KeyText finds the row again as a query's Key. It is empty if it is longer than ClipBytes.
	KeyText string `json:"keyText,omitempty"`
	// Value is null for a version that deleted the key.
	Value Content `json:"value"`
	// Time is TimeMillis in RFC 3339, except that its year may have a sign or more digits.
	Time       string `json:"time"`
	TimeMillis int64  `json:"timeMillis"`
	// Windows has the key's window. If the key had one already when it was put in that, it follows.
	Windows []Window `json:"windows,omitempty"`
}

// A Window is the window, or the session, of a row's key. Its times are written as a [Row]'s is.
type Window struct {
	Start       string `json:"start"`
	End         string `json:"end"`
	StartMillis int64  `json:"startMillis"`
	EndMillis   int64  `json:"endMillis"`
}

// Rows returns a page of a table's rows, whether or not its application is running. If it
// finds the table but refuses the query, it returns the page's Table along with the error.
func (s *Service) Rows(ctx context.Context, q RowQuery) (RowPage, error) {
	return rowsCall.Call(ctx, s.conn(), q)
}

var rowsCall = remote.Define("Rows", readRows)

func readRows(ctx context.Context, db *streambed.DB, q RowQuery) (RowPage, error) {
	snapshot, err := snapshotApp(ctx, access.Engine(db), q.App)
	if err != nil {
		return RowPage{}, err
	}
	defer snapshot.close()
	r, err := newRowReader(snapshot, q)
	if err != nil {
		return RowPage{}, err
	}
	ranges, err := r.ranges()
	if err != nil {
		return RowPage{Table: r.table}, err
	}
	return r.page(snapshot.source, ranges)
}

// pageLimit returns the limit that a query's Limit stands for.
func pageLimit(asked int) int {
	if asked <= 0 {
		return maxPageItems
	}
	return min(asked, maxPageItems)
}

// A rowReader answers one RowQuery.
type rowReader struct {
	query    RowQuery
	table    Store
	order    layout.Order
	prefix   []byte // of the stored keys in the part of the store that it reads
	windows  int    // how many windows follow each key
	versions bool   // the part has a versioned table's history, not its rows
}

func newRowReader(app *appSnapshot, q RowQuery) (*rowReader, error) {
	stored, ok := app.catalog.Stores[q.Table]
	switch {
	case !ok:
		return nil, errs.New(errs.NotFound, "application %s has no table %.300q; %s", app.name, q.Table, tableChoices(app.catalog))
	case !stored.HasRows():
		return nil, errs.New(errs.Invalid, "store %s is the working state of a %s, which has no rows to read; %s",
			q.Table, stored.DescribeKind(), tableChoices(app.catalog))
	case stored.Rebuilding:
		return nil, errs.New(errs.Invalid, "table %s is not yet rebuilt from its changelog; start application %s to finish that",
			q.Table, app.name)
	}
	r := &rowReader{query: q, table: describeStore(q.Table, stored), order: stored.KeyOrder()}
	r.windows = stored.KeyWindows
	r.versions = r.table.Versioned && q.Key != nil
	part := layout.PartRows
	if r.versions {
		part = layout.PartHistory
	}
	r.prefix = append(layout.StorePrefix(app.catalog.ID, stored.ID), part)
	return r, nil
}

// tableChoices says which tables there are, for an error.
func tableChoices(catalog layout.Catalog) string {
	var names []string
	for name, s := range catalog.Stores {
		if s.HasRows() {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "the application keeps no tables"
	}
	slices.Sort(names)
	return "choose from " + strings.Join(names, ", ")
}

// A keyRange is the stored keys from lower up to, but not including, upper.
type keyRange struct{ lower, upper []byte }

// ranges returns what is left to read of the query, in order.
func (r *rowReader) ranges() ([]keyRange, error) {
	first, err := r.firstKey()
	if err != nil {
		return nil, err
	}
	if r.query.Key == nil {
		return []keyRange{{first, store.After(r.prefix)}}, nil
	}
	encodings, err := render.Readings(r.table.KeyCodec, *r.query.Key)
	if err != nil {
		return nil, err
	}
	var ranges []keyRange
	for _, encoded := range encodings {
		stored, err := r.order.Append(nil, encoded)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, r.rangeOf(stored))
	}
	slices.SortFunc(ranges, func(a, b keyRange) int { return bytes.Compare(a.lower, b.lower) })
	ranges = slices.CompactFunc(ranges, func(a, b keyRange) bool { return bytes.Equal(a.lower, b.lower) })
	for i := range ranges {
		if bytes.Compare(ranges[i].lower, first) < 0 {
			ranges[i].lower = first
		}
	}
	return slices.DeleteFunc(ranges, func(k keyRange) bool { return bytes.Compare(k.lower, k.upper) >= 0 }), nil
}

// firstKey returns the stored key at which the page begins.
func (r *rowReader) firstKey() ([]byte, error) {
	if r.query.PageToken == "" && r.query.From != nil {
		encoded, err := render.Parse(r.table.KeyCodec, *r.query.From)
		if err != nil {
			return nil, err
		}
		stored, err := r.order.Append(nil, encoded)
		return r.rangeOf(stored).lower, err
	}
	key, err := base64.RawURLEncoding.DecodeString(r.query.PageToken)
	if err != nil {
		return nil, errs.New(errs.Invalid, "%.80q is not a page token; use the one that came with the previous page, or none", r.query.PageToken)
	}
	return slices.Concat(r.prefix, key), nil
}

// rangeOf returns the stored keys of all the rows that one key has, given its stored form.
func (r *rowReader) rangeOf(stored []byte) keyRange {
	windows := r.windows
	if r.versions {
		windows++ // a version's time is stored as a window is
	}
	if windows == 0 {
		key := slices.Concat(r.prefix, stored)
		return keyRange{key, slices.Concat(key, []byte{0})}
	}
	key := layout.AppendKey(nil, stored)
	for range windows - 1 {
		key = layout.AppendKeyPrefix(nil, key)
	}
	key = slices.Concat(r.prefix, key)
	return keyRange{key, store.After(key)}
}

func (r *rowReader) page(source store.Source, ranges []keyRange) (RowPage, error) {
	page := RowPage{Table: r.table, Rows: []Row{}}
	limit := pageLimit(r.query.Limit)
	size := 0
	visit := func(key, value []byte) error {
		key = key[len(r.prefix):]
		if len(page.Rows) == limit || size >= maxRowPageBytes {
			page.NextPageToken = base64.RawURLEncoding.EncodeToString(key)
			return store.Stop
		}
		row, err := r.decode(key, value)
		if err != nil {
			return errs.New(errs.Corrupt, "table %s is damaged: %w; reset its application to compute it again", r.table.Name, err)
		}
		page.Rows = append(page.Rows, row)
		size += len(key) + len(value)
		return nil
	}
	for _, keys := range ranges {
		if err := store.Scan(source, keys.lower, keys.upper, visit); err != nil {
			return RowPage{}, err
		}
		if page.NextPageToken != "" {
			break
		}
	}
	return page, nil
}

func (r *rowReader) decode(key, value []byte) (row Row, err error) {
	if r.versions {
		key, row.TimeMillis, value, err = splitVersion(key, value)
	} else {
		row.TimeMillis, value, err = layout.SplitRow(value)
	}
	if err != nil {
		return Row{}, err
	}
	row.Time = isoTime(row.TimeMillis)
	for range r.windows {
		var start, end int64
		key, start, end, err = layout.CutWindow(key)
		if err != nil {
			return Row{}, err
		}
		row.Windows = append(row.Windows, Window{Start: isoTime(start), End: isoTime(end), StartMillis: start, EndMillis: end})
	}
	key, err = r.order.Undo(key)
	if err != nil {
		return Row{}, err
	}
	clipBytes := r.query.ClipBytes
	row.Key = newContent(r.table.KeyCodec, key, clipBytes)
	row.Value = newContent(r.table.ValueCodec, value, clipBytes)
	if text := render.Key(r.table.KeyCodec, key); clipBytes <= 0 || len(text) <= clipBytes {
		row.KeyText = text
	}
	return row, nil
}

// splitVersion takes an entry of a versioned table's history apart. The value of a deletion is nil.
func splitVersion(storedKey, stored []byte) (key []byte, millis int64, value []byte, _ error) {
	key, inverted, _, err := layout.CutWindow(storedKey)
	switch {
	case len(stored) == 0:
		err = errors.New("a stored version is empty")
	case stored[0] == layout.Present:
		value = stored[1:]
	}
	return key, ^inverted, value, err
}
