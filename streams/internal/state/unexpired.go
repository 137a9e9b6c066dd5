package state

import "github.com/streambed/streambed/internal/engine/apps/layout"

type unexpired struct {
	rows    Ordered
	through func() (int64, error)
}

// Unexpired returns the rows whose times are later than the one that through returns.
func Unexpired(rows Ordered, through func() (int64, error)) Ordered { return unexpired{rows, through} }

// isLater leaves a malformed row for its reader to report.
func isLater(row []byte, through int64) bool {
	time, _, err := layout.SplitRow(row)
	return err != nil || time > through
}

func (u unexpired) Get(key []byte) ([]byte, bool, error) {
	through, err := u.through()
	if err != nil {
		return nil, false, err
	}
	row, ok, err := u.rows.Get(key)
	return row, ok && isLater(row, through), err
}

func (u unexpired) scan(keys layout.KeyRange, visit func(key, value []byte) bool) error {
	through, err := u.through()
	if err != nil {
		return err
	}
	return u.rows.scan(keys, func(key, row []byte) bool { return !isLater(row, through) || visit(key, row) })
}
