package topiclog

import (
	"sync"

	"github.com/streambed/streambed/log"
)

// maxBookmarks is how many of the latest bookmarks a topic keeps at least. It keeps at
// most twice as many.
const maxBookmarks = 1024

// bookmarks remembers where scans of a compacted topic stopped, and with what baseline, so
// that a scan that goes on from there counts as the same reader.
type bookmarks struct {
	sync.Mutex
	recent, older map[log.Position]bookmark
}

type bookmark struct {
	baseline Baseline
	// waiting counts the scans that stopped here and have not gone on. While there are
	// any, the oldest baseline stands for all.
	waiting int
}

func (b *bookmarks) take(at log.Position) (bookmark, bool) {
	mark, found := b.recent[at]
	if !found {
		mark, found = b.older[at]
	}
	delete(b.recent, at)
	delete(b.older, at)
	return mark, found
}

func (b *bookmarks) put(at log.Position, mark bookmark) {
	if b.recent == nil || len(b.recent) == maxBookmarks {
		b.older = b.recent
		b.recent = map[log.Position]bookmark{}
	}
	b.recent[at] = mark
}

func (b *bookmarks) add(at log.Position, mark bookmark) {
	if old, _ := b.take(at); old.waiting > 0 {
		mark.baseline.From = min(mark.baseline.From, old.baseline.From)
		mark.baseline.Misplaced = min(mark.baseline.Misplaced, old.baseline.Misplaced)
		mark.waiting += old.waiting
	}
	b.put(at, mark)
}

// ScanFrom returns a reader from an offset to the partition's stable end, which fails where
// it would miss a deletion. Offset 0 means the oldest record there is.
func (t *Topic) ScanFrom(partition int, offset int64) (*RangeReader, error) {
	_, stable, err := t.StableBounds(partition)
	if err != nil {
		return nil, err
	}
	reader, err := Range{Topic: t, Partition: partition, From: offset, To: stable}.Reader()
	if err != nil {
		return nil, err
	}
	if offset == 0 {
		reader.FromOldest()
		reader.SetBaseline(t.Deletions(partition).ForNewReader())
	} else {
		reader.SetBaseline(t.resumeScan(partition, offset))
	}
	return reader, nil
}

// resumeScan returns the baseline of a scan from an offset: that of the scans that stopped
// there, or else one that needs every later tombstone.
func (t *Topic) resumeScan(partition int, offset int64) Baseline {
	b := &t.bookmarks
	at := log.Position{Partition: partition, Offset: offset}
	b.Lock()
	defer b.Unlock()
	mark, found := b.take(at)
	if found {
		mark.waiting = max(mark.waiting-1, 0)
		b.put(at, mark)
	}
	return mark.baseline
}

// PauseScan notes that a scan has stopped before offset next. The record before that may
// instead become the first of the next page.
func (t *Topic) PauseScan(partition int, next int64, baseline Baseline) {
	if !t.Config().Compact {
		return
	}
	b := &t.bookmarks
	b.Lock()
	defer b.Unlock()
	b.add(log.Position{Partition: partition, Offset: next}, bookmark{baseline, 1})
	b.add(log.Position{Partition: partition, Offset: next - 1}, bookmark{baseline, 0})
}

// AbandonScan forgets the scans that stopped at an offset, once going on from there has
// failed. It goes on failing, but does not fail the reader who starts again from the oldest.
func (t *Topic) AbandonScan(partition int, offset int64) {
	t.bookmarks.Lock()
	defer t.bookmarks.Unlock()
	t.bookmarks.take(log.Position{Partition: partition, Offset: offset})
}
