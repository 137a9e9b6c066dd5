package admin

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/typed/access"
)

const (
	// maxPageItems is the most rows or records that a page has.
	maxPageItems = 1000
	// A page of rows ends with the one that takes it to this many stored bytes.
	maxRowPageBytes = 4 << 20
)

// A RowQuery asks for a page of a table's rows. Table may name an index, and then Key and From are index
// keys, and the rows are those of the store that it indexes.
//
// Keys are written as people type them: ada, 42, a struct's fields as ["ada",42], or base64:... for bytes
// that cannot be typed.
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

// A RowPage has some rows as of one durable commit, in the order of streams.Scan.
type RowPage struct {
	Table Store `json:"table"`
	Rows  []Row `json:"rows"`
	// NextPageToken leads to the rows that follow, and is empty if there are none. It is safe in a URL.
	NextPageToken string `json:"-"`
}

// A Row is a row of a table, or a version of one.
type Row struct {
	Key Content `json:"key"`
	// KeyText finds the row again as the Key of a query of its table. It is empty if it is longer than ClipBytes.
	KeyText string `json:"keyText,omitempty"`
	// IndexKey and IndexKeyText are the same for the index that found the row, if one did.
	IndexKey     *Content `json:"indexKey,omitempty"`
	IndexKeyText string   `json:"indexKeyText,omitempty"`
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

// Rows returns a page of the rows of a table or an index, whether or not its application is running. If it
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
	r, err := newRowReader(snapshot, access.Engine(db), q)
	if err != nil {
		return RowPage{}, err
	}
	ranges, err := r.ranges()
	if err != nil {
		return RowPage{Table: r.table}, err
	}
	return r.page(ranges)
}

// pageLimit returns the limit that a query's Limit stands for.
func pageLimit(asked int) int {
	if asked <= 0 {
		return maxPageItems
	}
	return min(asked, maxPageItems)
}
