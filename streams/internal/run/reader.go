package run

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// A reader merges the inputs into the one order. It works a cut at a time: the ends of all
// partitions as of one commit, which comes before any Kafka transaction that is open in them.
type reader struct {
	app          *App
	section      *section
	inputs       []*inputReader
	decoder      decoder
	free, filled chan *chunk

	// first has the inputs that are read to their ends at the start, in order.
	first  []*inputReader
	cursor log.Cursor[*partitionReader]
}

// An inputReader is the reader's half of an input.
type inputReader struct {
	*input
	topic       *topiclog.Topic // nil until it exists
	awaited     bool            // its absence has been logged
	hasCopies   bool
	partitions  []*partitionReader
	keepsValues bool
}

// newReader is given the inputs that have to be drained.
func newReader(a *App, g *Graph, drained []*input) *reader {
	r := &reader{
		app: a, section: g.executor.section, decoder: decoder{graph: g, tasks: a.opts.Tasks, always: a.opts.TasksGiven},
		free: make(chan *chunk, chunks), filled: make(chan *chunk, chunks),
	}
	for _, in := range g.inputs {
		keepsValues := a.deadLetters != nil || slices.ContainsFunc(in.sources, func(s *source) bool { return !s.skipsValues })
		r.inputs = append(r.inputs, &inputReader{input: in, keepsValues: keepsValues})
	}
	for _, in := range drained {
		r.first = append(r.first, r.inputs[in.index])
	}
	for range chunks {
		r.free <- newChunk(g)
	}
	return r
}

// run returns when ctx ends, or after a chunk with an error.
func (r *reader) run(ctx context.Context) {
	if r.section.replay != nil { // it may have to wait for a transaction
		var names []string
		for _, in := range r.inputs {
			names = append(names, in.name)
		}
		defer r.app.db.Log().Watch(r.section.changed, names...)()
	}
	began := r.app.db.Store().Visible()
	for starting := true; ; {
		next, err := r.cut(ctx)
		if err != nil {
			r.send(ctx, nil, func(c *chunk) { c.err = err })
			return
		}
		next.waits = starting && r.holdsUpReadAhead(next, began)
		if !r.read(ctx, next, starting) {
			return
		}
		starting = next.waits
		select {
		case <-r.section.changed:
		case <-ctx.Done():
			return
		}
	}
}

// read sends all of a cut, and reports whether to go on.
func (r *reader) read(ctx context.Context, c *cut, starting bool) (ok bool) {
	if c.waits {
		return r.drain(ctx, c, true) // an empty chunk, after which the executor can halt
	}
	if starting && !r.readAhead(ctx, c) {
		return false
	}
	for i, in := range r.inputs {
		for p, bounds := range c.bounds[i] {
			r.merge(in.partitions[p], bounds.End)
		}
	}
	return r.drain(ctx, c, false) && (r.section.replay == nil || c.short)
}

// merge adds a partition to the cursor, if it has records before end.
func (r *reader) merge(p *partitionReader, end int64) {
	if p.Offset() < end {
		p.setEnd(end)
		r.cursor.Add(p)
	}
}

// readAhead reads what goes ahead of the one order at the start, and reports whether to go on.
//
// Compaction has removed the versions of a table's rows that the old records of a stream would have met, so
// those meet the versions that are left.
func (r *reader) readAhead(ctx context.Context, c *cut) (ok bool) {
	for _, in := range r.first {
		for p, bounds := range c.bounds[in.index] {
			r.merge(in.partitions[p], bounds.End)
		}
		if !r.drain(ctx, c, true) {
			return false
		}
	}
	for i, in := range r.inputs {
		ends, err := in.aheadEnds(ctx, c.bounds[i])
		for p := 0; p < len(ends) && err == nil; p++ {
			err = r.mergeTable(in, p, ends[p])
		}
		if err != nil {
			if ctx.Err() == nil {
				r.send(ctx, c, func(c *chunk) { c.err = err })
			}
			return false
		}
	}
	return r.drain(ctx, c, true)
}

// holdsUpReadAhead reports whether a cut leaves out some of what is to be read ahead, for a transaction that
// was open as of the commit began. Then nothing is read until that has ended. To go on without those records
// would have streams meet incomplete tables, and to read past the cut would show a part of a commit.
func (r *reader) holdsUpReadAhead(c *cut, began uint64) bool {
	if c.hold.IsZero() || c.hold.After.Commit >= began {
		return false
	}
	all := r.app.db.Log().AllBounds(c.topics...)
	for i, in := range r.inputs {
		for p, bounds := range c.bounds[i] {
			end := r.wantedAhead(in, p, all[i][p].End)
			if end > max(bounds.End, in.partitions[p].from[0]) {
				return true
			}
		}
	}
	return false
}

// wantedAhead lowers a partition's end to the offset up to which it must be read ahead.
func (r *reader) wantedAhead(in *inputReader, partition int, end int64) int64 {
	if r.section.replay != nil {
		end = min(end, in.partitions[partition].to[0])
	}
	switch role := in.sources[0].spec.Role; {
	case role == Global || slices.Contains(r.first, in):
		return end
	case role == Stream:
		return 0
	}
	return min(end, in.topic.Deletions(partition).Applied)
}

// aheadEnds returns, by partition, the offset up to which an input's table reads ahead.
//
// That is one place in the one order: the newest record of any partition's compacted part. A key
// may be in two partitions, and its older record must not come after its newer.
func (in *inputReader) aheadEnds(ctx context.Context, partitions []log.Bounds) (ends []int64, _ error) {
	role := in.sources[0].spec.Role
	if role == Stream {
		return nil, nil
	}
	var unread []topiclog.Range
	for p, bounds := range partitions {
		end := bounds.End
		if role != Global {
			end = min(end, in.topic.Deletions(p).Applied)
		}
		ends = append(ends, end)
		if from := max(in.partitions[p].from[0], bounds.Start); from < end {
			unread = append(unread, topiclog.Range{Topic: in.topic, Partition: p, From: from, To: end})
		}
	}
	if role == Global {
		return ends, nil
	}
	var newest log.Seq
	for record, err := range topiclog.ReadBackward(ctx, unread) {
		if err != nil {
			return nil, err
		}
		newest = record.Seq
		break
	}
	for p := 0; p < len(ends) && !newest.IsZero(); p++ {
		after, err := in.topic.OffsetAfter(ctx, p, newest)
		if err != nil {
			return nil, err
		}
		ends[p] = max(ends[p], min(after, partitions[p].End))
	}
	return ends, nil
}

// mergeTable adds the part of a partition that its table reads ahead.
func (r *reader) mergeTable(in *inputReader, partition int, end int64) error {
	main := in.partitions[partition]
	if max(main.from[0], main.Offset()) >= end {
		return nil
	}
	if len(in.sources) == 1 {
		r.merge(main, end)
		return nil
	}
	own, err := r.openPartition(in, partition)
	if err != nil {
		return err
	}
	own.from[1], own.to = math.MaxInt64, main.to
	if own.from[0] > own.Offset() {
		own.MoveTo(own.from[0])
	}
	main.from[0] = end
	r.merge(own, end)
	return nil
}

// drain sends all that the cursor has, and reports whether to go on.
func (r *reader) drain(ctx context.Context, of *cut, ahead bool) (ok bool) {
	for done, failed := false, false; !done; {
		sent := r.send(ctx, of, func(c *chunk) {
			done, c.err = r.fill(c)
			c.ahead, c.last, failed = ahead, done && !ahead, c.err != nil
			r.decoder.decode(c, r.app.db.Clock().Now().UnixMilli())
		})
		if !sent || failed {
			return false
		}
	}
	return true
}

// send fills a free chunk and hands it to the executor, unless ctx ends first.
func (r *reader) send(ctx context.Context, of *cut, fill func(*chunk)) (sent bool) {
	select {
	case c := <-r.free:
		c.reset(of, r.decoder.graph.sources)
		fill(c)
		r.filled <- c
		return true
	case <-ctx.Done():
		return false
	}
}

// fill moves records from the cursor to a chunk, and reports whether the cursor has no more.
func (r *reader) fill(c *chunk) (done bool, _ error) {
	for limit := r.decoder.rowLimit(); ; {
		from, record, err := r.cursor.Peek()
		if err != nil {
			return false, err
		}
		inCommit := record != nil && len(c.commits) > 0 && record.Seq.Commit == c.commits[len(c.commits)-1].number
		if !inCommit && len(c.commits) > 0 {
			c.commits[len(c.commits)-1].lastRow = len(c.rows) - 1
		}
		if record == nil || len(c.rows) >= limit || c.bytes >= maxChunkBytes {
			return record == nil, nil
		}
		if sources := from.takers(record.Offset); sources != 0 {
			if !inCommit {
				c.commits = append(c.commits, commit{record.Seq.Commit, record.Seq.Timeline, record.Arrival, r.app.arrival(record), -1})
			}
			c.add(from.input, sources, record, r.inputs[from.input.index].keepsValues)
		}
		r.cursor.Pass()
	}
}

// cut takes new ends for all partitions. It looks for missing topics afterwards, and begins
// again if it finds one, which may have been written before that commit.
func (r *reader) cut(ctx context.Context) (_ *cut, err error) {
	db := r.app.db
	c := &cut{
		ticket: ticket{number: r.app.tickets.Load(), commit: math.MaxUint64}, topics: make([]*topiclog.Topic, len(r.inputs)),
		now: db.Clock().Now().UnixMilli(), timeline: db.Log().Timeline(),
	}
	for found := true; found; {
		for i, in := range r.inputs {
			c.topics[i] = in.topic
		}
		if c.bounds, c.hold, err = db.Log().HeldCut(c.topics...); err != nil {
			return nil, err
		}
		found = false
		for _, in := range r.inputs {
			if in.topic != nil {
				continue
			}
			if err := r.find(ctx, in); err != nil {
				return nil, err
			}
			found = found || in.topic != nil
		}
	}
	for i, in := range r.inputs {
		if err := r.update(in, len(c.bounds[i])); err != nil {
			return nil, err
		}
	}
	if hold := c.hold; !hold.IsZero() {
		c.ticket.commit = hold.After.Commit
		c.timeline = hold.Timeline
		c.now = r.app.arrival(&log.Record{Seq: log.Seq{Commit: hold.After.Commit + 1}, Arrival: hold.Arrival})
	}
	c.stored = c.bounds
	if replay := r.section.replay; replay != nil {
		var reaches bool
		c.bounds, reaches = replay.limit(c.stored, r.inputs)
		c.short = !reaches && !c.hold.IsZero()
	}
	return c, nil
}

func (r *reader) find(ctx context.Context, in *inputReader) (err error) {
	in.topic, err = in.sources[0].spec.Spec.IfExists(context.WithoutCancel(ctx), r.app.db.Log())
	if in.topic != nil && err == nil {
		in.hasCopies, err = r.app.hasCopies(in.input, in.topic)
	}
	if in.topic == nil && err == nil && !in.awaited {
		in.awaited = true
		r.app.db.Logger().Info("waiting for a topic that does not exist", "application", r.app.name, "topic", in.name)
	}
	return err
}

// update opens the partitions that are new to an input.
func (r *reader) update(in *inputReader, partitions int) error {
	if in.topic == nil {
		return nil
	}
	for _, s := range in.sources { // A writer may have changed the topic's types since the last cut.
		if err := cmp.Or(in.topic.Err(), in.topic.CheckReader(s.spec.Spec.Types)); err != nil {
			return err
		}
	}
	for p := len(in.partitions); p < partitions; p++ {
		opened, err := r.openPartition(in, p)
		if err != nil {
			return err
		}
		in.partitions = append(in.partitions, opened)
	}
	return nil
}

// openPartition returns a reader from the committed offset of the source that is furthest behind.
func (r *reader) openPartition(in *inputReader, partition int) (*partitionReader, error) {
	from, committed, err := r.app.committed(r.section, in.input, in.topic, partition)
	if err != nil {
		return nil, err
	}
	p, err := r.app.newPartitionReader(in.input, in.topic, partition, slices.Min(from[:len(in.sources)]), in.hasCopies)
	if err != nil {
		return nil, err
	}
	p.from, p.skipsTrimmed, p.logsTrimmed = from, r.app.opts.SkipTrimmed, true
	if !committed {
		p.FromOldest()
	}
	return p, nil
}
