package run

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
	"github.com/streambed/streambed/streams/internal/watermark"
)

const (
	// chunks is how many exist: one being run, the rest read ahead.
	chunks        = 4
	maxChunkRows  = 4096
	maxChunkBytes = 1 << 20
)

// A cut is the input as of one commit. Its slices are by input.
type cut struct {
	topics []*topiclog.Topic // nil for one that does not exist
	// bounds is what is to be read of what is stored. Only a replay stops short.
	bounds, stored [][]log.Bounds
	// hold is the Kafka transaction that it stops before, if any.
	hold topiclog.Hold
	// now is the wall time from just before, and timeline the present one. With a hold, they are
	// those of the transaction's first commit, since nothing is known of the input after that.
	now      int64
	timeline uint64
	ticket   ticket
	// short says that the hold keeps a replay from coming to its target.
	short bool
	// waits says that it keeps the reader from starting, so nothing of the cut is read.
	waits bool
}

// caughtUpTo is for flow.Graph.FireWall, at the end of the cut.
func (c *cut) caughtUpTo() int64 {
	if c.hold.IsZero() {
		return watermark.Never
	}
	return c.now
}

// A ticket says which calls of CatchUp a cut covers. The zero ticket covers none.
type ticket struct {
	number uint64 // of the newest call
	// commit is the latest whose input the cut has, if it has a hold. Otherwise it is the largest number.
	commit uint64
}

// A chunk is a run of input on its way from the reader to the executor. Records are in rows,
// and each source has their keys, values and times in columns.
type chunk struct {
	cut     *cut
	rows    []row
	commits []commit
	data    []byte // the rows' keys and values
	headers [][]log.Header
	bytes   int // of data and headers
	// columns is by input and then source, and inputRows says how long an input's are.
	columns   [][maxSources]columns
	inputRows []uint16
	// results is by preview, and has something if previewed. heavy says that they may hold much memory.
	results          []flow.Results
	previewers       []*previewer
	previewed, heavy bool

	// ahead says that the rows are read ahead of their place in the one order.
	ahead bool
	// last marks the end of the cut.
	last bool
	// err is why nothing follows the chunk.
	err error
}

// A row is a record of a chunk. It is small and has no pointers, since it goes from one core to another.
type row struct {
	offset, stamp int64
	seqIndex      uint64
	// The key begins at start in the chunk's data, and the value follows it. A length of -1 means none.
	start            uint32
	keyLen, valueLen int32
	partition, input int32
	// index is the row's in the columns of its input, and commit that of its commit in the chunk. headers
	// is 1 + the index of its headers, or zero.
	index, commit, headers uint16
	// sources has a bit for each of the input's sources that takes the record.
	sources     uint8
	undecodable bool
	// inRun says that the previews have done all that the record needs a turn of its own for.
	inRun bool
}

// A commit is what the rows of one commit share.
type commit struct {
	number, timeline uint64
	// stored is the time of its arrival, and arrival that corrected for what is known of the system clock.
	stored, arrival int64
	// lastRow is the index of its last row, or -1 if it goes on in the next chunk.
	lastRow int
}

type columns struct {
	keys, values *untyped.Column
	times        []int64
	errs         []error // only for rows that are undecodable
}

func (c *columns) grow(rows int) {
	c.keys.Grow(rows)
	c.values.Grow(rows)
	c.times, c.errs = resize(c.times, rows), resize(c.errs, rows)
	clear(c.errs)
}

func newChunk(g *Graph) *chunk {
	c := &chunk{columns: make([][maxSources]columns, len(g.inputs)), inputRows: make([]uint16, len(g.inputs))}
	for _, s := range g.sources {
		*c.columnsOf(s) = columns{keys: s.spec.Keys.Type.NewColumn(), values: s.spec.Values.Type.NewColumn()}
	}
	for _, p := range g.previews {
		c.results = append(c.results, p.newResults())
	}
	return c
}

func (c *chunk) columnsOf(s *source) *columns { return &c.columns[s.input.index][s.index] }

// reset empties the chunk, and lets go of what large records left in it.
func (c *chunk) reset(of *cut, sources []*source) {
	if c.bytes >= maxChunkBytes {
		for _, s := range sources {
			c.columnsOf(s).keys.Free()
			c.columnsOf(s).values.Free()
		}
	}
	if cap(c.data) > 4*maxChunkBytes {
		c.data = nil
	}
	clear(c.inputRows)
	clear(c.headers)
	c.rows, c.commits, c.data, c.headers, c.bytes = c.rows[:0], c.commits[:0], c.data[:0], c.headers[:0], 0
	c.cut, c.previewed, c.ahead, c.last, c.err = of, false, false, false, nil
}

// add copies a record of the chunk's last commit. Without keepsValue, the row has only whether there is one.
func (c *chunk) add(in *input, sources uint8, r *log.Record, keepsValue bool) {
	value := r.Value
	if !keepsValue {
		value = value[:0]
	}
	c.rows = append(c.rows, row{})
	own := &c.rows[len(c.rows)-1]
	own.offset, own.stamp, own.seqIndex = r.Offset, r.Time, r.Seq.Index
	own.start, own.keyLen, own.valueLen = uint32(len(c.data)), lengthOf(r.Key), lengthOf(value)
	own.partition, own.input, own.sources = int32(r.Partition), int32(in.index), sources
	own.index, own.commit = c.inputRows[in.index], uint16(len(c.commits)-1)
	c.inputRows[in.index]++
	c.data = append(c.data, r.Key...)
	if len(value) > 0 {
		c.data = append(c.data, value...)
	}
	c.bytes += len(r.Key) + len(value)
	if len(r.Headers) > 0 {
		c.headers = append(c.headers, typed.CloneHeaders(r.Headers))
		own.headers = uint16(len(c.headers))
		c.bytes += r.Size() - len(r.Key) - len(r.Value)
	}
}

func lengthOf(field []byte) int32 {
	if field == nil {
		return -1
	}
	return int32(len(field))
}

func (c *chunk) field(start uint32, length int32) []byte {
	switch {
	case length < 0:
		return nil
	case length == 0:
		return []byte{}
	}
	return c.data[start:][:length:length]
}

func (c *chunk) key(r *row) []byte { return c.field(r.start, r.keyLen) }

func (c *chunk) headersOf(r *row) []log.Header {
	if r.headers == 0 {
		return nil
	}
	return c.headers[r.headers-1]
}

// record sets all of a record to a row's.
func (c *chunk) record(r *row, in *input, into *log.Record) {
	of := &c.commits[r.commit]
	into.Offset, into.Time, into.Headers = r.offset, r.stamp, c.headersOf(r)
	into.Key, into.Value = c.key(r), c.field(r.start+uint32(max(r.keyLen, 0)), r.valueLen)
	into.Topic, into.Partition, into.Arrival = in.name, int(r.partition), of.stored
	into.Seq = log.Seq{Commit: of.number, Timeline: of.timeline, Index: r.seqIndex}
}
