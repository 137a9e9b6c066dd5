package store

import (
	"math/bits"
	"time"
)

// Stats describe the store since it was opened.
type Stats struct {
	DiskBytes int64
	// Full is why the latest commit was refused, if that was for lack of space.
	Full    error
	Commits int64
	// Total adds up the times below over all the commits, so it never falls.
	Total time.Duration
	// The time from a commit's submission until it was visible.
	Mean, Median, P99, Max time.Duration
}

// Stats returns the present figures.
func (s *Store) Stats() (Stats, error) {
	if err := s.calls.enter(); err != nil {
		return Stats{}, err
	}
	defer s.calls.leave()
	stats := Stats{DiskBytes: s.dir.Size()}
	if s.budget.refusing.Load() {
		stats.Full = s.noSpaceError()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if h := &s.mu.latency; h.count > 0 {
		stats.Commits = h.count
		stats.Total = h.total
		stats.Mean = h.total / time.Duration(h.count)
		stats.Median = h.percentile(50)
		stats.P99 = h.percentile(99)
		stats.Max = h.max
	}
	return stats, nil
}

// A histogram counts durations in buckets. Each power of two is divided into eight of them,
// so a percentile is too large by at most an eighth. Prometheus's histogram would not do: it
// leaves percentiles to its server, and keeps no maximum.
type histogram struct {
	buckets    [61 << subBits]int64
	count      int64
	total, max time.Duration
}

// subBits is how many bits after the leading one choose the bucket.
const subBits = 3

func (h *histogram) add(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-subBits-1, 0)
	h.buckets[shift<<subBits+int(d>>shift)]++
	h.count++
	h.total += d
	h.max = max(h.max, d)
}

// percentile returns the top of the bucket that holds it.
func (h *histogram) percentile(p int64) time.Duration {
	rank := (h.count*p + 99) / 100
	for i, n := range h.buckets {
		rank -= n
		if rank <= 0 {
			shift := max(i>>subBits-1, 0)
			leadingBits := time.Duration(i - shift<<subBits)
			top := (leadingBits+1)<<shift - 1
			return min(top, h.max)
		}
	}
	return h.max
}
