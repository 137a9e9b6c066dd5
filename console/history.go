package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed/admin"
)

const (
	sampleEvery = 5 * time.Second
	// keepFor is how long samples are kept, and how long sampling goes on after a visit.
	keepFor    = 15 * time.Minute
	maxSamples = int(keepFor/sampleEvery) + 1
	// rateOver is the period that a rate is the mean of.
	rateOver = 30 * time.Second
)

// A sample is a figure at one time.
type sample struct {
	Millis int64 `json:"timeMillis"`
	Value  int64 `json:"value"`
}

// A series is samples, oldest first. It is replaced, never changed.
type series []sample

// with returns the series with one more sample, and without those that are too old.
func (s series) with(now time.Time, value int64) series {
	for len(s) >= maxSamples || len(s) > 0 && s[0].Millis < now.Add(-keepFor).UnixMilli() {
		s = s[1:]
	}
	if n := len(s); n > 0 && s[n-1].Millis >= now.UnixMilli() {
		s = s[:n-1]
	}
	return slices.Concat(s, series{{now.UnixMilli(), value}})
}

// rate returns by how much a figure has grown each second lately, given its present value.
// It returns nil if no sample is old enough to tell.
func (s series) rate(now time.Time, value int64) *float64 {
	if len(s) == 0 {
		return nil
	}
	for len(s) > 1 && s[1].Millis <= now.Add(-rateOver).UnixMilli() {
		s = s[1:]
	}
	elapsed := now.UnixMilli() - s[0].Millis
	if elapsed < 1000 {
		return nil
	}
	return new(float64(value-s[0].Value) * 1000 / float64(elapsed))
}

// rates returns the growth a second from each sample to the next.
func (s series) rates() []point {
	var points []point
	for i := 1; i < len(s); i++ {
		if elapsed := s[i].Millis - s[i-1].Millis; elapsed > 0 {
			points = append(points, point{s[i].Millis, float64(s[i].Value-s[i-1].Value) * 1000 / float64(elapsed)})
		}
	}
	return points
}

func (s series) points() []point {
	points := make([]point, len(s))
	for i, at := range s {
		points[i] = point{at.Millis, float64(at.Value)}
	}
	return points
}

// A history samples what the database does not remember: how its topics grew and its
// groups lagged. It takes samples only for keepFor after a visit, so a database that
// nobody looks at stays idle.
type history struct {
	service *admin.Service

	mu struct {
		sync.Mutex
		visited  time.Time
		sampling bool // a timer is set for the next sample
		latest   samples
	}
}

// samples are replaced, never changed.
type samples struct {
	written map[uint64]series // by topic id, as a name can be used again
	lag     map[string]series // by group
}

// visit returns the samples, and starts the sampling if it has stopped.
func (h *history) visit() samples {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.visited = h.service.Clock().Now()
	if !h.mu.sampling {
		h.sample(h.mu.visited)
	}
	return h.mu.latest
}

func (h *history) tick() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.sampling = false
	now := h.service.Clock().Now()
	if now.Sub(h.mu.visited) > keepFor {
		h.mu.latest = samples{}
		return
	}
	h.sample(now)
}

// sample adds a sample to each series, and sets the timer for the next. The caller holds the lock.
func (h *history) sample(now time.Time) {
	topics, err := h.service.Topics(context.Background())
	if err != nil {
		return // the database is closed, which ends the sampling
	}
	old := h.mu.latest
	next := samples{written: map[uint64]series{}, lag: map[string]series{}}
	for _, t := range topics {
		next.written[t.ID] = old.written[t.ID].with(now, totalsOf(t.Partitions).Written)
	}
	groups, err := h.service.Groups(context.Background())
	if err != nil {
		next.lag = old.lag // the pages of groups meet the same error, and show it
	}
	for _, g := range groups {
		next.lag[g.Name] = old.lag[g.Name].with(now, g.Lag())
	}
	h.mu.latest = next
	h.mu.sampling = true
	h.service.Clock().AfterFunc(sampleEvery, h.tick)
}
