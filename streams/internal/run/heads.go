package run

import "github.com/streambed/streambed/streams/internal/watermark"

// head describes a source's next stored record in a partition. The watermarks ask only for the
// partitions that are idle, and for those of versioned tables.
func (x *executor) head(s *source, partition int) watermark.Head {
	in := s.input
	if partition >= len(in.places) || in.places[partition].next[s.index] >= in.places[partition].end {
		return watermark.Head{Time: watermark.Never, Stamp: watermark.Never}
	}
	if r := x.headInChunk(s, partition); r != nil {
		columns := x.chunk.columnsOf(s)
		return x.describeHead(s, columns.times[r.index], x.chunk.commits[r.commit].arrival, columns.errs[r.index])
	}
	return x.readHead(s, partition)
}

// describeHead has a record that cannot be read hold the floor until the executor has come to it.
func (x *executor) describeHead(s *source, time, arrival int64, unreadable error) watermark.Head {
	if unreadable != nil {
		return watermark.Head{Time: watermark.Beginning, Stamp: watermark.Beginning}
	}
	return watermark.Head{Time: s.proven(time, arrival, x.app.opts.MaxFutureMillis), Stamp: time}
}

func (x *executor) headInChunk(s *source, partition int) *row {
	if x.chunk == nil {
		return nil
	}
	x.linkRows()
	at := &s.input.places[partition]
	if at.serial != x.serial {
		return nil
	}
	rows := x.chunk.rows
	for at.row >= 0 && int(at.row) < x.row {
		at.row = x.links[at.row]
	}
	for i := at.row; i >= 0; i = x.links[i] {
		if r := &rows[i]; r.offset >= at.next[s.index] && r.sources&(1<<s.index) != 0 {
			return r
		}
	}
	return nil
}

// linkRows has each row of the chunk point at the next of its partition.
func (x *executor) linkRows() {
	if len(x.links) > 0 {
		return
	}
	rows := x.chunk.rows
	x.links = append(x.links, make([]int32, len(rows))...)
	for i := len(rows) - 1; i >= 0; i-- {
		at := &x.graph.inputs[rows[i].input].places[rows[i].partition]
		x.links[i] = -1
		if at.serial == x.serial {
			x.links[i] = at.row
		}
		at.row, at.serial = int32(i), x.serial
	}
}

// readHead reads a record that the reader has yet to come to. That will report any error.
func (x *executor) readHead(s *source, partition int) watermark.Head {
	in := s.input
	at := &in.places[partition]
	reader, err := x.app.newPartitionReader(in, in.topic, partition, at.next[s.index], in.skipsCopies)
	if err != nil {
		return x.describeHead(s, 0, 0, err)
	}
	defer reader.Shrink(0)
	reader.skipsTrimmed = true
	reader.setEnd(at.end)
	record, err := reader.Peek()
	switch {
	case err != nil:
		return x.describeHead(s, 0, 0, err)
	case record == nil:
		return watermark.Head{Time: watermark.Never, Stamp: watermark.Never}
	}
	time, err := s.decode(record, s.peekedKey, s.peekedValue, x.graph.Wall)
	head := x.describeHead(s, time, x.app.arrival(record), err)
	if record.Offset >= x.endOf(s, partition) { // the live section did not wait for what lies past a replay's target
		head.Stamp = watermark.Never
	}
	return head
}
