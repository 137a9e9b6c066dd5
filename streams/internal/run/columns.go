package run

import (
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// Where the previews leave nothing to do that could fail, and no step sees the result, records need no turns of
// their own. The executor then takes a run of them a column at a time.

// takeColumns reports whether the previews stand for all the readers of a step, and end in steps that take whole columns.
func takeColumns(from *flow.Step, previews []*preview) bool {
	for _, p := range previews {
		takes := p.TakeColumn != nil && p.step.Readers(flow.Updated) == 0
		if !takes && (p.Apply == nil || !takeColumns(p.step, p.readers)) {
			return false
		}
	}
	return len(previews) == from.Readers(flow.Updated)
}

// runAt returns up to limit rows, from the one in hand, that can be taken together. They are of one commit and one input.
func (x *executor) runAt(limit int) []row {
	rows := x.chunk.rows[x.row:]
	rows = rows[:min(len(rows), limit, x.app.opts.MaxRoundRecords-x.rounds.records)]
	for i := range rows {
		if r := &rows[i]; !r.inRun || r.commit != rows[0].commit || r.input != rows[0].input {
			return rows[:i]
		}
	}
	return rows
}

// takeRun is take for such rows. It leaves the last of them in hand.
func (x *executor) takeRun() error {
	g := x.graph
	s := g.inputs[x.chunk.rows[x.row].input].sources[0]
	if s.takesTogether {
		return x.takeTogether(s, x.runAt(maxRowsTogether))
	}
	rows := x.runAt(maxChunkRows)
	of := &x.chunk.commits[rows[0].commit]
	if err := x.beginRecord(of, s.input, rows[0].stamp); err != nil {
		return err
	}
	first := int(rows[0].index)
	times := x.chunk.columnsOf(s).times[first:][:len(rows)]
	s.step.In += int64(len(rows))
	s.step.Out += int64(len(rows))
	g.InHand = false
	if failure := g.Unit(func() { takeColumnsOf(s.previews, first, times) }); failure != nil {
		return failure
	}
	for i := range rows {
		x.addToRun(s, &rows[i], times[i], of.arrival)
	}
	x.endRun(s, rows)
	return x.afterRecord()
}

func takeColumnsOf(previews []*preview, first int, times []int64) {
	for _, p := range previews {
		for _, outcome := range p.Results.Outcomes[first:][:len(times)] {
			if outcome != flow.NotPreviewed {
				p.step.In++
			}
			if outcome == flow.Kept {
				p.step.Out++
			}
		}
		if p.TakeColumn != nil {
			p.TakeColumn(first, times)
		}
		takeColumnsOf(p.readers, first, times)
	}
}

// addToRun notes a row's offset and time for endRun, and returns its mark.
func (x *executor) addToRun(s *source, r *row, time, arrival int64) (mark int64) {
	at := &s.input.places[r.partition]
	if !at.inRun {
		at.inRun, at.runTime = true, watermark.Beginning
		x.runPartitions = append(x.runPartitions, int(r.partition))
	}
	at.next[0] = r.offset + 1
	at.runTime = max(at.runTime, s.proven(time, arrival, x.app.opts.MaxFutureMillis))
	return max(at.runTime, s.step.Topic.Partitions[r.partition].Time)
}

// endRun moves the offset and the time of each partition once, and adds the rows to the round.
func (x *executor) endRun(s *source, rows []row) {
	for _, partition := range x.runPartitions {
		at := &s.input.places[partition]
		at.inRun = false
		if s.step.Topic.Partitions[partition].Read(at.runTime) {
			s.step.Overtaken++
		}
		s.moveTo(partition, at.next[0])
	}
	x.runPartitions = x.runPartitions[:0]
	x.row += len(rows) - 1
	x.endRecords(&x.chunk.commits[rows[0].commit], len(rows))
}
