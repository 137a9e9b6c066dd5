package admin

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/internal/ground/store"
)

// A rowReader answers one RowQuery.
type rowReader struct {
	query  RowQuery
	source store.Source
	log    *topiclog.Log
	now    int64 // in Unix milliseconds
	table  Store
	// searched is the part that it scans. rows is the same, unless that is an index's.
	searched, rows keyedPart
	versions       bool // the part has a versioned table's history, not its rows
}

// A keyedPart is a part of a store, and how its entries begin.
type keyedPart struct {
	prefix  []byte
	codec   string
	order   layout.Order
	windows int // how many windows follow each key
}

func newRowReader(app *appSnapshot, db *engine.DB, q RowQuery) (*rowReader, error) {
	stored, err := app.readableStore(q.Table)
	if err != nil {
		return nil, err
	}
	r := &rowReader{query: q, source: app.source, log: db.Log(), now: db.Clock().Now().UnixMilli(), table: describeStore(q.Table, stored)}
	if stored.Kind != layout.KindIndex {
		r.versions = r.table.Versioned && q.Key != nil
		r.rows = app.rowsOf(stored)
		r.searched = r.rows
		if r.versions {
			r.searched.prefix = app.partPrefix(stored, layout.PartHistory)
			r.searched.windows++ // a version's time is stored as a window is
		}
		return r, nil
	}
	indexed, err := app.readableStore(stored.Indexes)
	if err != nil {
		return nil, err
	}
	r.rows, r.table.ValueCodec = app.rowsOf(indexed), indexed.DescribeValues()
	// An entry begins with its index key as a window does with its key.
	codec := r.table.KeyCodec
	r.searched = keyedPart{app.partPrefix(stored, layout.PartIndexEntries), codec, layout.OrderOf(codec), 1}
	return r, nil
}

func (s *appSnapshot) readableStore(name string) (layout.Store, error) {
	stored, ok := s.catalog.Stores[name]
	switch {
	case !ok:
		return stored, errs.New(errs.NotFound, "application %s has no table %.300q; %s", s.name, name, tableChoices(s.catalog))
	case !isReadable(stored):
		return stored, errs.New(errs.Invalid, "store %s is the working state of a %s, which has no rows to read; %s",
			name, stored.DescribeKind(), tableChoices(s.catalog))
	case stored.Rebuilding:
		return stored, errs.New(errs.Invalid, "table %s is not yet rebuilt from its changelog; start application %s to finish that", name, s.name)
	case stored.Backfilling:
		return stored, errs.New(errs.Invalid, "store %s is still being built from the history; ask again once application %s has caught up", name, s.name)
	}
	return stored, nil
}

func (s *appSnapshot) partPrefix(of layout.Store, part byte) []byte {
	return append(layout.StorePrefix(s.catalog.ID, of.ID), part)
}

func (s *appSnapshot) rowsOf(table layout.Store) keyedPart {
	return keyedPart{s.partPrefix(table, layout.PartRows), table.Codecs[layout.Keys], table.KeyOrder(), table.KeyWindows}
}

// tableChoices says which tables and indexes there are, for an error.
func tableChoices(catalog layout.Catalog) string {
	var names []string
	for name, s := range catalog.Stores {
		if isReadable(s) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "the application keeps no tables"
	}
	slices.Sort(names)
	return "choose from " + strings.Join(names, ", ")
}

// ranges returns what is left to read of the query, in order.
func (r *rowReader) ranges() ([]layout.KeyRange, error) {
	rest, err := r.rest()
	if err != nil || r.query.Key == nil {
		return []layout.KeyRange{rest}, err
	}
	encodings, err := render.Readings(r.searched.codec, *r.query.Key)
	if err != nil {
		return nil, err
	}
	var ranges []layout.KeyRange
	for _, encoded := range encodings {
		keys, err := r.searched.entriesOf(encoded)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, keys)
	}
	slices.SortFunc(ranges, func(a, b layout.KeyRange) int { return bytes.Compare(a.Lower, b.Lower) })
	ranges = slices.CompactFunc(ranges, func(a, b layout.KeyRange) bool { return bytes.Equal(a.Lower, b.Lower) })
	for i := range ranges {
		ranges[i] = ranges[i].Within(rest)
	}
	return ranges, nil
}

// rest returns the entries from where the page begins.
func (r *rowReader) rest() (layout.KeyRange, error) {
	if token := r.query.PageToken; token != "" {
		cursor, ok := layout.ParseCursor(token, r.tokenScope())
		err := r.log.CheckSeq(cursor.Seen)
		if !ok || errors.Is(err, errs.Conflict) {
			err = errs.New(errs.Invalid, "%.80q is not a page token of this query; use the one that came with the previous page, or none", token)
		}
		return layout.KeyRange{Lower: cursor.Key}, err
	}
	if r.query.From == nil {
		return layout.KeyRange{}, nil
	}
	encoded, err := render.Parse(r.searched.codec, *r.query.From)
	if err != nil {
		return layout.KeyRange{}, err
	}
	keys, err := r.searched.entriesOf(encoded)
	return layout.KeyRange{Lower: keys.Lower}, err
}

func (r *rowReader) tokenScope() []byte {
	var typed layout.KeyRange
	if r.query.Key != nil {
		typed = layout.OnlyKey([]byte(*r.query.Key))
	}
	return layout.Scope(layout.BrowsingCursor, r.searched.prefix, 0, typed)
}

// entriesOf returns all those that one key has, given its encoded form.
func (p keyedPart) entriesOf(encoded []byte) (layout.KeyRange, error) {
	stored, err := p.order.Append(nil, encoded)
	return layout.RowsOf(stored, p.windows), err
}

func (r *rowReader) page(ranges []layout.KeyRange) (RowPage, error) {
	page := RowPage{Table: r.table, Rows: []Row{}}
	limit := pageLimit(r.query.Limit)
	size := 0
	var failure error
	visit := func(entry, value []byte) bool {
		var found storedRow
		found, failure = r.find(entry, value)
		if failure != nil || found.value == nil {
			return failure == nil
		}
		if len(page.Rows) == limit || size >= maxRowPageBytes {
			next := layout.Cursor{Seen: r.log.LatestSeq(), InRows: true, Key: entry}
			page.NextPageToken = next.Text(r.tokenScope())
			return false
		}
		row, err := r.decode(found)
		failure = r.damaged(err)
		page.Rows = append(page.Rows, row)
		size += len(entry) + len(found.value)
		return failure == nil
	}
	for _, keys := range ranges {
		err := keys.Scan(r.source, r.searched.prefix, visit)
		if err := cmp.Or(err, failure); err != nil {
			return RowPage{}, err
		}
		if page.NextPageToken != "" {
			break
		}
	}
	return page, nil
}

func (r *rowReader) damaged(cause error) error {
	if cause == nil {
		return nil
	}
	return errs.New(errs.Corrupt, "table %s is damaged: %w; reset its application to compute it again", r.table.Name, cause)
}

// A storedRow is a row or a version as its store has it. Its value is nil if it has expired, or an index has outlived it.
type storedRow struct{ indexKey, key, value []byte }

// find returns the row that an entry of the searched part is, or stands for.
func (r *rowReader) find(entry, value []byte) (found storedRow, err error) {
	if r.hasExpired(value) {
		return storedRow{}, nil
	}
	if r.table.Indexes == "" {
		return storedRow{key: entry, value: append([]byte{}, value...)}, nil
	}
	found.indexKey, found.key, err = layout.CutKey(entry)
	if err != nil {
		return found, r.damaged(err)
	}
	found.value, _, err = store.Get(r.source, slices.Concat(r.rows.prefix, found.key))
	return found, err
}

// hasExpired reports whether a row's wall time is up. A stopped application leaves such rows in its store.
func (r *rowReader) hasExpired(row []byte) bool {
	if !r.table.Settings.ExpiresByWall {
		return false
	}
	millis, _, err := layout.SplitRow(row)
	return err == nil && millis+r.table.Settings.ExpiryMillis <= r.now
}

func (r *rowReader) decode(found storedRow) (row Row, err error) {
	key, value := found.key, found.value
	if r.versions {
		key, row.TimeMillis, value, err = splitVersion(key, value)
	} else {
		row.TimeMillis, value, err = layout.SplitRow(value)
	}
	if err != nil {
		return Row{}, err
	}
	row.Time = isoTime(row.TimeMillis)
	for range r.rows.windows {
		var start, end int64
		key, start, end, err = layout.CutWindow(key)
		if err != nil {
			return Row{}, err
		}
		row.Windows = append(row.Windows, Window{Start: isoTime(start), End: isoTime(end), StartMillis: start, EndMillis: end})
	}
	row.Value = newContent(r.table.ValueCodec, value, r.query.ClipBytes)
	row.Key, row.KeyText, err = r.rows.show(key, r.query.ClipBytes)
	if err == nil && found.indexKey != nil {
		row.IndexKey = &Content{}
		*row.IndexKey, row.IndexKeyText, err = r.searched.show(found.indexKey, r.query.ClipBytes)
	}
	return row, err
}

// show returns a stored key as content, and as the text that finds it again, unless that is too long.
func (p keyedPart) show(stored []byte, clipBytes int) (_ Content, text string, _ error) {
	key, err := p.order.Undo(stored)
	if err != nil {
		return Content{}, "", err
	}
	text = render.Key(p.codec, key)
	if clipBytes > 0 && len(text) > clipBytes {
		text = ""
	}
	return newContent(p.codec, key, clipBytes), text, nil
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
