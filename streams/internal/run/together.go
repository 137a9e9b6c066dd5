package run

import (
	"math"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// Where a source's records are only counted, and the counts are read at the end of the round, no record can fail.
// A run of them in which none is late and nothing falls due is then one unit, and time moves once, after it.
// Watermarks only rise, so they end where they would have come to record by record.

// maxRowsTogether is small, so that few records take turns of their own when a window closes among them.
const maxRowsTogether = 128

// mayTakeTogether reports whether a source has such records, and no other step could tell when time moves.
func (g *Graph) mayTakeTogether(s *source) bool {
	if !s.skipsKeys || s.takesColumns || len(s.input.sources) > 1 {
		return false
	}
	windows := 0
	for _, p := range s.previews {
		if p.IsCalm != nil {
			windows++
		}
	}
	return g.StoredClocks() == windows && (windows == 0 || len(g.sources) == 1)
}

// takeTogether is takeRun for such rows. If they need turns of their own, it takes only the first.
func (x *executor) takeTogether(s *source, rows []row) error {
	g, of := x.graph, &x.chunk.commits[rows[0].commit]
	if err := x.beginRecord(of, s.input, rows[0].stamp); err != nil {
		return err
	}
	if !x.isCalm(s, rows, of.arrival) {
		for i := range rows {
			rows[i].inRun = false
		}
		return x.take(&rows[0])
	}
	g.InHand = false
	x.setOrigin(&rows[len(rows)-1])
	if failure := g.Unit(func() { x.deliverTogether(s, rows, of.arrival) }); failure != nil {
		return failure
	}
	x.endRun(s, rows)
	if x.keepsTime {
		if err := x.settle(); err != nil {
			return err
		}
	}
	return x.afterRecord()
}

// isCalm reports whether the rows' order among the moves of time makes no difference.
func (x *executor) isCalm(s *source, rows []row, arrival int64) bool {
	earliest, latest := int64(math.MaxInt64), int64(math.MinInt64)
	for i := range rows {
		if s.step.Topic.Partitions[rows[i].partition].IsOvertaken() {
			return false
		}
		earliest, latest = min(earliest, rows[i].stamp), max(latest, rows[i].stamp)
	}
	highest := max(latest, s.step.Topic.Watermark, s.step.Topic.Group().Highest())
	for _, p := range s.previews {
		if p.IsCalm != nil && !p.IsCalm(earliest, highest) {
			return false
		}
	}
	return s.proven(latest, arrival, x.app.opts.MaxFutureMillis) != watermark.Beginning
}

func (x *executor) deliverTogether(s *source, rows []row, arrival int64) {
	g := x.graph
	s.event = flow.Event{Key: s.spec.Keys.Type.Zero(), Value: s.spec.Values.Type.Zero()}
	s.step.In += int64(len(rows))
	for i := range rows {
		r := &rows[i]
		g.Row = int(r.index)
		s.event.Time, s.event.Headers = r.stamp, x.chunk.headersOf(r)
		s.event.Mark = x.addToRun(s, r, r.stamp, arrival)
		s.step.Emit(flow.Updated, &s.event)
	}
}
