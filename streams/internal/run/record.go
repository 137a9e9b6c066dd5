package run

import (
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
)

// take moves time to a record, and takes the record through the steps.
func (x *executor) take(r *row) error {
	g, of := x.graph, &x.chunk.commits[r.commit]
	in, partition := g.inputs[r.input], int(r.partition)
	if err := x.beginRecord(of, in, r.stamp); err != nil {
		return err
	}
	in.touch(partition)
	x.takers, g.Row, g.InHand = in.takers[r.sources], int(r.index), true
	x.setOrigin(r)
	if err := x.process(r, of.arrival); err != nil {
		return err
	}
	x.keepOutputs()
	g.InHand = false
	x.endRecords(of, 1)
	for _, s := range x.takers {
		s.moveTo(partition, r.offset+1)
	}
	if x.keepsTime { // Otherwise no step waits for a watermark, and the end of the round will do.
		if err := x.settleAfterRecord(); err != nil {
			return err
		}
	}
	return x.afterRecord()
}

func (x *executor) setOrigin(r *row) {
	origin, of := &x.graph.Origin, &x.chunk.commits[r.commit]
	origin.Topic, origin.Partition, origin.Offset = x.graph.inputs[r.input].name, int(r.partition), r.offset
	origin.Seq = log.Seq{Commit: of.number, Timeline: of.timeline, Index: r.seqIndex}
}

func (x *executor) beginRecord(of *commit, in *input, stamp int64) (err error) {
	if of.number != x.commit || x.chunk.ahead {
		err = x.beginCommit(of, in, stamp)
	}
	x.rounds.begin()
	return err
}

// endRecords adds records to the round, of which the one in hand is the last.
func (x *executor) endRecords(of *commit, records int) {
	x.rounds.inCommit = x.row != of.lastRow || x.chunk.ahead || of.number < x.aheadThrough
	x.rounds.records += records
}

func (x *executor) beginCommit(of *commit, in *input, stamp int64) error {
	x.commit = of.number
	if x.keepsTime {
		x.rewindIfStranded(stamp)
	}
	if !x.chunk.ahead {
		x.graph.Origin = flow.Origin{}
		if x.section.replay != nil {
			if err := x.moveWall(of.arrival); err != nil {
				return err
			}
		}
		return x.tick(x.uptimeAt(of.timeline, of.arrival))
	}
	x.commit = 0 // the rest of it comes later
	if x.draining || in.sources[0].spec.Role == Global {
		x.aheadThrough = max(x.aheadThrough, of.number)
	}
	return nil
}

// process does all of a record's work, or sets the record aside.
func (x *executor) process(r *row, arrival int64) error {
	if r.undecodable {
		return x.setAsideRecord(x.decodingFailure(r))
	}
	if err := x.moveTime(r, arrival); err != nil {
		return err
	}
	if failure := x.graph.Unit(x.deliverRow); failure != nil {
		return x.setAsideRecord(failure)
	}
	return nil
}

func (x *executor) decodingFailure(r *row) *flow.Failure {
	failure := &flow.Failure{Origin: x.graph.Origin}
	for _, s := range x.takers {
		if failure.Err == nil {
			failure.Step, failure.Err = s.step, x.chunk.columnsOf(s).errs[r.index]
		}
	}
	return failure
}

// moveTime takes the partition's time to a record, and does what that makes due ahead of it. It
// leaves the record's Meta in the event of each source.
func (x *executor) moveTime(r *row, arrival int64) error {
	moved := false
	for _, s := range x.takers {
		m, partition := &s.event.Meta, s.step.Topic.Partitions[r.partition]
		m.Time = x.chunk.columnsOf(s).times[r.index]
		if partition.Read(s.proven(m.Time, arrival, x.app.opts.MaxFutureMillis)) {
			s.step.Overtaken++
		}
		m.Mark, m.Headers, m.NoKey, m.Tombstone = partition.Time, x.chunk.headersOf(r), r.keyLen < 0, r.valueLen < 0
		moved = x.keepsTime && s.step.Topic.Group().Raise() || moved
	}
	if !moved {
		return nil
	}
	return x.graph.Settle()
}

// deliver is the unit of work for the row in hand.
func (x *executor) deliver() {
	for _, s := range x.takers {
		columns := x.chunk.columnsOf(s)
		s.emit(columns.keys.At(x.graph.Row), columns.values.At(x.graph.Row))
	}
}

// settleAfterRecord does what had to wait for the record.
func (x *executor) settleAfterRecord() error {
	for _, s := range x.takers {
		s.step.Topic.Group().Raise()
	}
	return x.graph.Settle()
}
