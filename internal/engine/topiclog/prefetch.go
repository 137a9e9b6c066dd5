package topiclog

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// A prefetch of less than minPrefetchBytes is not worth handing to another core.
	minPrefetchBytes = 4 << 10
	maxPrefetchBytes = 256 << 10
	// topicPrefetchBytes is shared among a topic's partitions, so that a consumer of many
	// thousands prefetches nothing.
	topicPrefetchBytes = 16 << 20
)

// A prefetch has another core read, check, decompress and locate a partition's next records.
// That is over half the work of a replay.
type prefetch struct {
	partition *partitionLog
	want      aheadRequest

	// claimed is set by whoever runs the prefetch, or by a reader that no longer wants it.
	claimed atomic.Bool
	done    chan struct{}
	// result is nil after an error, which the reader then meets by itself.
	result *readAhead
}

// run does nothing if the prefetch is claimed.
func (f *prefetch) run() {
	if f.claimed.Swap(true) {
		return
	}
	defer close(f.done)
	f.result, _ = f.partition.readAhead(f.want)
}

// await returns the result. It does the work itself if nobody has begun it, and otherwise
// runs other prefetches meanwhile, so that no core is idle.
func (f *prefetch) await() *readAhead {
	f.run()
	for !f.isDone() {
		other := f.partition.topic.log.prefetches.take(false)
		if other == nil {
			break
		}
		other.run()
	}
	<-f.done
	return f.result
}

func (f *prefetch) isDone() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// cancel does not wait for a prefetch that is running.
func (f *prefetch) cancel() {
	if f.claimed.Swap(true) && f.isDone() && f.result != nil {
		f.result.free()
	}
}

// A prefetchQueue runs prefetches in the order in which they came, on at most a goroutine for
// each core. Those end when it is empty, so it needs no closing. Its zero value is ready to use.
type prefetchQueue struct {
	mu      sync.Mutex
	waiting []*prefetch
	workers int
}

func (q *prefetchQueue) add(f *prefetch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// If the disk holds the workers up, what readers have done themselves must not pile up here.
	for len(q.waiting) > 0 && q.waiting[0].claimed.Load() {
		q.removeFirst()
	}
	q.waiting = append(q.waiting, f)
	if q.workers < runtime.GOMAXPROCS(0) {
		q.workers++
		go q.work()
	}
}

func (q *prefetchQueue) work() {
	for f := q.take(true); f != nil; f = q.take(true) {
		f.run()
	}
}

// take returns the oldest prefetch, or nil. A worker that gets nil must end.
func (q *prefetchQueue) take(isWorker bool) *prefetch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) > 0 {
		return q.removeFirst()
	}
	if isWorker {
		q.workers--
	}
	return nil
}

func (q *prefetchQueue) removeFirst() *prefetch {
	first := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	return first
}

// prefetch starts on what follows r.ahead, if the reader has room for that.
func (r *Reader) prefetch(end int64) {
	p := r.partition
	a := r.ahead
	want := aheadRequest{from: a.end, end: end, locateAll: true, room: r.maxBytes / 2}
	want.bytes = min(topicPrefetchBytes/p.topic.Partitions(), maxPrefetchBytes)
	if want.room > 0 {
		want.bytes = min(want.bytes, want.room/2)
	}
	if a.end >= end || want.bytes < minPrefetchBytes {
		return
	}
	// It ends with a whole batch, which is likely to be like the last.
	batchSize, _ := a.batches[len(a.batches)-1].records.Size()
	likely := (want.bytes/max(batchSize, 1) + 1) * batchSize
	if want.room > 0 && (likely > want.room || a.bytes > want.room) {
		return
	}
	r.prefetchBytes = likely + likely/2 // with the records' places
	if want.room > 0 {
		r.prefetchBytes = min(r.prefetchBytes, want.room)
	}
	r.prefetched = &prefetch{partition: p, want: want, done: make(chan struct{})}
	p.topic.log.prefetches.add(r.prefetched)
}

func (r *Reader) cancelPrefetch() {
	if r.prefetched != nil {
		r.prefetched.cancel()
	}
	r.prefetched = nil
	r.prefetchBytes = 0
}
