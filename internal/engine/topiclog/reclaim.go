package topiclog

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/store"
)

// maxReclaims is how many partitions are reclaimed at once, to share their flushes.
const maxReclaims = 32

// garbage is what edits have removed from a topic and its files may still hold.
// Pebble drops it when later writes happen to push it out, which on a quiet
// database is never.
type garbage struct {
	sync.Mutex
	ranges map[*partitionLog]offsetRange // cover the last offsets of the batches
	bytes  int64
	// indexBytes is like bytes, but since the index was last reclaimed.
	indexBytes int64
	// bodies covers those that were deleted since bodies were last reclaimed.
	bodies bodySpan
}

// A bodySpan is a range of a topic's bodies, and the size of the deleted ones in it.
type bodySpan struct {
	first, last store.Body
	bytes       int64
}

func (s *bodySpan) add(other bodySpan) {
	if other.bytes == 0 {
		return
	}
	if s.bytes == 0 || other.first.Compare(s.first) < 0 {
		s.first = other.first
	}
	if other.last.Compare(s.last) > 0 {
		s.last = other.last
	}
	s.bytes += other.bytes
}

func (g *garbage) addBodies(s bodySpan) {
	g.Lock()
	defer g.Unlock()
	g.bodies.add(s)
}

func (g *garbage) add(p *partitionLog, s offsetRange, bytes int64) {
	g.Lock()
	defer g.Unlock()
	if have, ok := g.ranges[p]; ok {
		s = offsetRange{min(s.from, have.from), max(s.to, have.to)}
	} else if g.ranges == nil {
		g.ranges = map[*partitionLog]offsetRange{}
	}
	g.ranges[p] = s
	g.bytes += bytes
	g.indexBytes += bytes
}

// Garbage returns the size of the batches that were removed or replaced since the
// topic was opened or last reclaimed.
func (t *Topic) Garbage() int64 {
	t.garbage.Lock()
	defer t.garbage.Unlock()
	return t.garbage.bytes
}

// Reclaim gives back the disk space of the topic's garbage, or of the whole topic
// if that has been deleted.
func (t *Topic) Reclaim(ctx context.Context) error { return t.reclaim(ctx, true) }

// ReclaimWhatPays is Reclaim, but leaves deleted bodies that are thinly spread among live ones.
// All partitions share the ingested tables, so a trim of one could have the whole topic rewritten.
func (t *Topic) ReclaimWhatPays(ctx context.Context) error { return t.reclaim(ctx, false) }

func (t *Topic) reclaim(ctx context.Context, atAnyCost bool) error {
	if t.deleted.Load() != nil {
		for _, space := range []keyspace.Space{keyspace.Bodies, keyspace.Batches, keyspace.KeyIndex} {
			if err := t.reclaimSpace(ctx, space); err != nil {
				return err
			}
		}
		return nil
	}
	g := &t.garbage
	g.Lock()
	ranges := g.ranges
	bytes := g.bytes
	indexBytes := g.indexBytes
	g.ranges = nil
	g.Unlock()

	var reclaims errgroup.Group
	reclaims.SetLimit(maxReclaims)
	for p, s := range ranges {
		reclaims.Go(func() error {
			err := t.log.store.Reclaim(ctx, p.batchKey(s.from), p.batchKey(s.to))
			if err != nil {
				g.add(p, s, 0)
			}
			return err
		})
	}
	reclaims.Go(func() error { return t.reclaimBodies(ctx, atAnyCost) })
	// Dead entries lie all over the index, so reclaiming them rewrites it whole.
	if t.indexed() && indexBytes > t.size()/4 {
		reclaims.Go(func() error { return t.reclaimSpace(ctx, keyspace.KeyIndex) })
	} else {
		indexBytes = 0
	}
	if err := reclaims.Wait(); err != nil {
		return err
	}
	g.Lock()
	defer g.Unlock()
	g.bytes = max(g.bytes-bytes, 0)
	g.indexBytes = max(g.indexBytes-indexBytes, 0)
	return nil
}

func (t *Topic) reclaimBodies(ctx context.Context, atAnyCost bool) error {
	const maxRewrittenPerFreed = 8
	g := &t.garbage
	g.Lock()
	span := g.bodies
	g.bodies = bodySpan{}
	g.Unlock()
	if span.bytes == 0 {
		return nil
	}
	lower, upper := span.first.Key(), span.last.Next().Key()
	cost, err := t.log.store.TableBytes(lower, upper)
	reclaims := err == nil && (atAnyCost || cost <= maxRewrittenPerFreed*span.bytes)
	if reclaims {
		err = t.log.store.Reclaim(ctx, lower, upper)
	}
	if !reclaims || err != nil {
		g.addBodies(span)
	}
	return err
}

func (t *Topic) reclaimSpace(ctx context.Context, space keyspace.Space) error {
	prefix := space.Topic(t.id)
	return t.log.store.Reclaim(ctx, prefix, store.After(prefix))
}

func (t *Topic) size() (bytes int64) {
	for _, bounds := range t.log.AllBounds(t)[0] {
		bytes += bounds.Bytes
	}
	return bytes
}
