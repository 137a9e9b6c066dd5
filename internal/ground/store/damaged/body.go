package damaged

import (
	"bytes"
	"context"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

// A bodyIndex finds the bodies that bulk keys point to. A body never changes and its name is never
// used again. So any copy will do, even a deleted one, or one in a table that the manifest lacks.
type bodyIndex struct {
	sources []source // in the order of their first keys
	reach   [][]byte // for each, the largest end among the sources up to it
}

// indexBodies follows the loading of the tables. It adds the bodies in the other named files.
func (r *Reader) indexBodies(ctx context.Context, unread []string) error {
	extra := &Reader{dir: r.dir} // damage in such a file is no loss unless a body is missed
	for _, name := range unread {
		if err := extra.addTable(ctx, name, []rawfile.KeyRange{rawfile.Bodies}); err != nil {
			return err
		}
	}
	index := &r.bodies
	for _, s := range slices.Concat(r.sources, extra.sources) {
		if s.keys.Overlaps(rawfile.Bodies) {
			index.sources = append(index.sources, s)
		}
	}
	slices.SortFunc(index.sources, func(a, b source) int { return bytes.Compare(a.keys.Lower, b.keys.Lower) })
	var reach []byte
	for _, s := range index.sources {
		if bytes.Compare(s.keys.Upper, reach) > 0 {
			reach = s.keys.Upper
		}
		index.reach = append(index.reach, reach)
	}
	return nil
}

// appendBody appends the body with this key, if one can be read.
func (index *bodyIndex) appendBody(dst, key []byte) (_ []byte, found bool, _ error) {
	wanted := rawfile.OnlyKey(key)
	first, _ := slices.BinarySearchFunc(index.reach, wanted.Upper, bytes.Compare)
	for _, s := range index.sources[first:] {
		if bytes.Compare(s.keys.Lower, key) > 0 {
			break
		}
		if !s.keys.Has(key) {
			continue
		}
		for e, err := range s.entries(wanted) {
			if err != nil {
				return nil, false, err
			}
			if !e.Deleted {
				return append(dst, e.Value...), true, nil
			}
		}
	}
	return nil, false, nil
}

// wholeValue joins an entry's value with its body, if it has one. If that is lost, it records the damage.
func (r *Reader) wholeValue(e rawfile.Entry) (value []byte, found bool, _ error) {
	head, body := rawfile.SplitPointer(e.Value)
	if body.IsZero() || len(r.bulkPrefix) == 0 || !bytes.HasPrefix(e.Key, r.bulkPrefix) {
		return e.Value, true, nil
	}
	value, found, err := r.bodies.appendBody(slices.Clip(head), body.Key())
	switch {
	case found || err != nil:
	case r.MayHaveLost(body.Key(), body.Next().Key()): // that damage has been reported
		r.suspect = append(r.suspect, rawfile.OnlyKey(e.Key))
	default:
		r.Reject(e.Key, errs.New(errs.Corrupt, "%s has lost the table with the value of the key %x", r.dir.Path, e.Key))
	}
	return value, found, err
}
