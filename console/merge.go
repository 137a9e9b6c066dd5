package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// These bound the work for one page, whatever the topic holds.
const (
	maxLanes       = 128 // partitions that are merged
	maxWalkRecords = 100_000
	maxWalkBytes   = 32 << 20
)

// A selection is the records that a page draws from: those of neighbouring
// partitions as of one commit, and perhaps only of one key.
type selection struct {
	topic   *topiclog.Topic
	first   int          // partition
	last    int          // which may not exist yet
	bounds  []log.Bounds // of the partitions from first on
	keys    [][]byte     // what the typed key may stand for; nil means any key
	indexed bool         // the first of keys is found through the topic's index
}

// refresh moves the selection to the latest commit.
func (s *selection) refresh(l *topiclog.Log) {
	all := l.Cut(s.topic)[0]
	s.bounds = all[s.first:min(s.last+1, len(all))]
}

// A cursor is a place between records: an offset for each partition of a selection.
// It stays right whatever is appended or removed.
type cursor []int64

func (c cursor) String() string {
	parts := make([]string, len(c))
	for i, offset := range c {
		parts[i] = strconv.FormatInt(offset, 10)
	}
	return strings.Join(parts, ".")
}

// distance counts the offsets between two cursors.
func (c cursor) distance(other cursor) (offsets int64) {
	for i := range c {
		offsets += max(c[i]-other[i], other[i]-c[i])
	}
	return offsets
}

// at returns the cursor with the given offsets, each moved into its partition's bounds.
func (s *selection) at(offset func(lane int) int64) cursor {
	c := make(cursor, len(s.bounds))
	for i, b := range s.bounds {
		c[i] = min(max(offset(i), b.Start), b.End)
	}
	return c
}

func (s *selection) start() cursor { return s.at(func(int) int64 { return 0 }) }
func (s *selection) end() cursor   { return s.at(func(i int) int64 { return s.bounds[i].End }) }

// parseCursor takes partitions that were added since the cursor was made as all new.
func (s *selection) parseCursor(text string) (cursor, error) {
	offsets := make([]int64, len(s.bounds))
	for i, part := range strings.SplitN(text, ".", len(offsets)) {
		n, err := strconv.ParseInt(part, 10, 64)
		if err != nil || n < 0 {
			return nil, errs.New(errs.Invalid, "%.40q is not a place in these partitions; use one from a page's links", text)
		}
		offsets[i] = n
	}
	return s.at(func(i int) int64 { return offsets[i] }), nil
}

func (s *selection) lane(i int, from, to cursor, backward bool, chunk int) *lane {
	l := &lane{selection: s, partition: s.first + i, backward: backward, low: from[i], high: to[i], chunk: chunk, width: int64(chunk)}
	if backward {
		l.low = to[i]
		l.high = from[i]
	}
	return l
}

// A walk is what one pass over a selection found.
type walk struct {
	found   []head // oldest first
	reached cursor
	scanned int
	more    bool // records are left beyond reached
}

// walk merges the partitions from one cursor towards another, until it has found
// limit records or done a page's work.
func (s *selection) walk(ctx context.Context, from, to cursor, backward bool, limit int) (walk, error) {
	w := walk{reached: slices.Clone(from)}
	lanes := make([]*lane, len(from))
	for i := range lanes {
		lanes[i] = s.lane(i, from, to, backward, limit/len(lanes)+1)
	}
	for size := 0; ; w.scanned++ {
		next, err := foremost(ctx, lanes)
		if err != nil {
			return w, err
		}
		w.more = next != nil
		if !w.more || len(w.found) == limit || w.scanned == maxWalkRecords || size >= maxWalkBytes {
			break
		}
		h := next.heads[0]
		next.heads = next.heads[1:]
		size += h.size
		if h.matches {
			w.found = append(w.found, h)
		}
		w.reached[h.partition-s.first] = h.offset
		if !backward {
			w.reached[h.partition-s.first]++
		}
	}
	if backward {
		slices.Reverse(w.found)
	}
	return w, nil
}

// foremost returns the lane whose record comes next, or nil if all have ended.
func foremost(ctx context.Context, lanes []*lane) (best *lane, err error) {
	for _, l := range lanes {
		h, err := l.peek(ctx)
		if err != nil {
			return nil, err
		}
		if h != nil && (best == nil || h.compare(&best.heads[0]) > 0 == l.backward) {
			best = l
		}
	}
	return best, nil
}

// fetch reads the records that a walk found, but for those removed since.
func (s *selection) fetch(found []head) ([]record, error) {
	const near = 256 // offsets that are cheaper to read through than to seek over
	places := make([]int, len(found))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(found[a].partition, found[b].partition) })
	records := make([]record, len(found))
	read := make([]bool, len(found))
	for len(places) > 0 {
		first, n := found[places[0]], 1
		for n < len(places) && found[places[n]].partition == first.partition && found[places[n]].offset-found[places[n-1]].offset < near {
			n++
		}
		run := places[:n]
		err := scan(s.topic, first.partition, first.offset, found[run[n-1]].offset+1, func(partition int, r *log.Record) bool {
			if i, ok := slices.BinarySearchFunc(run, r.Offset, func(at int, o int64) int { return cmp.Compare(found[at].offset, o) }); ok {
				records[run[i]] = newRecord(s.topic, partition, r, listed)
				read[run[i]] = true
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		places = places[n:]
	}
	kept := records[:0]
	for i, r := range records {
		if read[i] {
			kept = append(kept, r)
		}
	}
	return kept, nil
}
