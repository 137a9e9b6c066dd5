package console

import (
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/typed/access"
)

const (
	sampleEvery = 5 * time.Second
	// keepFor is how far back samples go, and how long sampling outlasts a visit.
	keepFor    = 15 * time.Minute
	maxSamples = int(keepFor/sampleEvery) + 1
	rateOver   = 30 * time.Second
)

// A sample is a figure at one time.
type sample struct {
	Millis int64 `json:"timeMillis"`
	Value  int64 `json:"value"`
}

// A series is samples, oldest first. It is replaced, never changed.
type series []sample

func (s series) with(now time.Time, value int64) series {
	for len(s) >= maxSamples || len(s) > 0 && s[0].Millis < now.Add(-keepFor).UnixMilli() {
		s = s[1:]
	}
	if n := len(s); n > 0 && s[n-1].Millis >= now.UnixMilli() {
		s = s[:n-1]
	}
	return slices.Concat(s, series{{now.UnixMilli(), value}})
}

// rate returns the recent growth a second of a figure that is value now, or nil if
// no sample is old enough to tell.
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

// A history samples what the database does not remember: how its topics grew and
// its groups lagged. It has a timer only for keepFor after a visit, so a database
// that nobody looks at stays idle.
type history struct {
	db *streambed.DB

	mu struct {
		sync.Mutex
		visited time.Time
		cancel  func() // of the next sample; nil while there is none to come
		stopped bool
		latest  samples
	}
}

// samples are replaced, never changed.
type samples struct {
	written map[uint64]series // by topic id, as a name can be used again
	lag     map[string]series // by group
}

// visit returns the samples, and sees to it that more are taken.
func (h *history) visit() samples {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.visited = access.Engine(h.db).Clock().Now()
	if h.mu.cancel == nil && !h.mu.stopped {
		h.take(h.mu.visited)
	}
	return h.mu.latest
}

func (h *history) tick() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := access.Engine(h.db).Clock().Now()
	if h.mu.stopped || now.Sub(h.mu.visited) > keepFor {
		h.mu.cancel = nil
		h.mu.latest = samples{}
		return
	}
	h.take(now)
}

// take is called with the lock held.
func (h *history) take(now time.Time) {
	e := access.Engine(h.db)
	old := h.mu.latest
	next := samples{map[uint64]series{}, map[string]series{}}
	topics := e.Log().Topics()
	for i, bounds := range e.Log().Cut(topics...) {
		id := topics[i].ID()
		next.written[id] = old.written[id].with(now, sum(bounds).Written)
	}
	groups, err := h.db.Groups()
	if err != nil {
		next.lag = old.lag // the pages of groups meet the same error, and show it
	}
	for _, g := range groups {
		next.lag[g.Name] = old.lag[g.Name].with(now, g.Lag())
	}
	h.mu.latest, h.mu.cancel = next, e.Clock().AfterFunc(sampleEvery, h.tick)
}

func (h *history) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.stopped = true
	if h.mu.cancel != nil {
		h.mu.cancel()
	}
}
