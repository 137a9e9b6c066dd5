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

// A runList has some of one partition's runs, in order.
type runList []placedRun

func newestFirst(a, b runList) int { return cmp.Compare(b[0].Commit, a[0].Commit) }

// oldestRuns returns the topic's first runs in commit order, until they add up to about
// so many bytes, or up to the first that a work group holds.
//
// A topic's oldest records are seldom in any cache, and a writer keeps the disk busy, so
// reading one batch at a time would fall behind that writer. Instead the partitions are read
// in parallel, and each for one and a half times its share of the bytes.
func (t *topic) oldestRuns(ctx context.Context, bytes int64) ([]placedRun, error) {
	bytes = min(bytes, maxOldestBytes)
	lists := make([]runList, t.Partitions())
	listRuns := max(maxOldestRuns/len(lists), 16)
	listBytes := bytes * 3 / 2 / int64(len(lists))
	read := func(partition int, from int64) (list runList, _ error) {
		size := int64(0)
		retained := t.retainedFrom(partition)
		err := t.Runs(partition, from, func(r topiclog.Run) bool {
			list = append(list, placedRun{r, partition})
			size += r.Bytes
			return len(list) < listRuns && size < listBytes && r.End <= retained
		})
		return list, cmp.Or(err, ctx.Err())
	}

	var reads errgroup.Group
	reads.SetLimit(maxAtOnce)
	for partition := range lists {
		reads.Go(func() (err error) {
			lists[partition], err = read(partition, 0)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	lists = slices.DeleteFunc(lists, func(list runList) bool { return len(list) == 0 })
	slices.SortFunc(lists, newestFirst)

	var oldest []placedRun
	for bytes > 0 && len(lists) > 0 && len(oldest) < maxOldestRuns {
		last := len(lists) - 1
		r := lists[last][0]
		rest := lists[last][1:]
		lists = lists[:last]
		oldest = append(oldest, r)
		if r.End > t.retainedFrom(r.partition) {
			break
		}
		bytes -= r.Bytes
		if len(rest) == 0 && bytes > 0 {
			var err error
			rest, err = read(r.partition, r.End)
			if err != nil {
				return nil, err
			}
		}
		if len(rest) > 0 {
			i, _ := slices.BinarySearchFunc(lists, rest, newestFirst)
			lists = slices.Insert(lists, i, rest)
		}
	}
	return oldest, nil
}
