package cleaner

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/topiclog"
)

// These bound one step of retention by size.
const (
	maxOldestRuns  = 64 << 10
	maxOldestBytes = 128 << 20
)

type placedRun struct {
	topiclog.Run
	partition int
}

// A page is some of one partition's runs, in order.
type page []placedRun

func newestFirst(a, b page) int { return cmp.Compare(b[0].Commit, a[0].Commit) }

// oldestRuns returns the topic's first runs in commit order, to about so many bytes.
//
// A topic's old end is seldom in any cache, and a writer keeps the disk busy. So
// the partitions are read at once, each in one sweep for its likely share and a
// half, where a read for each batch in turn would fall behind.
func (t *topic) oldestRuns(ctx context.Context, bytes int64) ([]placedRun, error) {
	bytes = min(bytes, maxOldestBytes)
	pages := make([]page, t.Partitions())
	pageRuns := max(maxOldestRuns/len(pages), 16)
	pageBytes := bytes * 3 / 2 / int64(len(pages))
	read := func(partition int, from int64) (p page, _ error) {
		size := int64(0)
		err := t.Runs(partition, from, func(r topiclog.Run) bool {
			p = append(p, placedRun{r, partition})
			size += r.Bytes
			return len(p) < pageRuns && size < pageBytes
		})
		return p, cmp.Or(err, ctx.Err())
	}

	var reads errgroup.Group
	reads.SetLimit(maxAtOnce)
	for partition := range pages {
		reads.Go(func() (err error) {
			pages[partition], err = read(partition, 0)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	pages = slices.DeleteFunc(pages, func(p page) bool { return len(p) == 0 })
	slices.SortFunc(pages, newestFirst)

	var oldest []placedRun
	for bytes > 0 && len(pages) > 0 && len(oldest) < maxOldestRuns {
		last := len(pages) - 1
		r, rest := pages[last][0], pages[last][1:]
		pages = pages[:last]
		oldest = append(oldest, r)
		bytes -= r.Bytes
		if len(rest) == 0 && bytes > 0 {
			var err error
			if rest, err = read(r.partition, r.End); err != nil {
				return nil, err
			}
		}
		if len(rest) > 0 {
			i, _ := slices.BinarySearchFunc(pages, rest, newestFirst)
			pages = slices.Insert(pages, i, rest)
		}
	}
	return oldest, nil
}
