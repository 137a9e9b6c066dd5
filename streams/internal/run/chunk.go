package run

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/typed"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/untyped"
)

const (
	// chunks is how many exist: one being run, the rest read ahead.
	chunks        = 3
	maxChunkRows  = 1024
	maxChunkBytes = 1 << 20
)

// A cut is the input as of one commit. Its slices are by input.
type cut struct {
	topics []*topiclog.Topic // nil for one that does not exist
	bounds [][]log.Bounds
	// now is the wall time from just before.
	now int64
	// ticket is the newest call of CatchUp that the cut covers.
	ticket uint64
}

// A chunk is a run of input on its way from the reader to the executor. Records are in rows,
// and each source has their keys, values and times in columns.
type chunk struct {
	cut  *cut
	rows []row
	data []byte // the rows' keys and values
	// columns is by input and then source, and inputRows says how long an input's are.
	columns   [][maxSources]columns
	inputRows []int32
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

type row struct {
	log.Record
	// arrival is that of the record, corrected for what is known of the system clock.
	arrival int64
	input   *input
	index   int32 // in the columns of the input
	// sources has a bit for each of the input's sources that takes the record.
	sources    uint8
	endsCommit bool
}

func (r *row) feeds(s *source) bool { return r.sources&(1<<s.index) != 0 }

type columns struct {
	keys, values *untyped.Column
	times        []int64
	errs         []error
}

func newChunk(g *Graph) *chunk {
	inputs := g.inputs
	c := &chunk{columns: make([][maxSources]columns, len(inputs)), inputRows: make([]int32, len(inputs))}
	for i, in := range inputs {
		for j, s := range in.sources {
			c.columns[i][j] = columns{keys: s.spec.Keys.Type.NewColumn(), values: s.spec.Values.Type.NewColumn()}
		}
	}
	for _, p := range g.previews {
		c.results = append(c.results, p.newResults())
	}
	return c
}

func (c *chunk) columnsOf(s *source) *columns { return &c.columns[s.input.index][s.index] }

// reset empties the chunk, and lets go of what large records left in it.
func (c *chunk) reset(of *cut, inputs []*input) {
	for _, in := range inputs {
		for _, s := range in.sources {
			if columns := c.columnsOf(s); len(c.data) >= maxChunkBytes {
				columns.keys.Free()
				columns.values.Free()
			}
		}
	}
	if cap(c.data) > 4*maxChunkBytes {
		clear(c.rows[:cap(c.rows)])
		c.data = nil
	}
	clear(c.inputRows)
	c.cut, c.rows, c.data = of, c.rows[:0], c.data[:0]
	c.previewed, c.ahead, c.last, c.err = false, false, false, nil
}

// add copies a record. Without keepsValue, the row has only whether there is one.
func (c *chunk) add(in *input, sources uint8, r *log.Record, arrival int64, keepsValue bool) {
	c.rows = append(c.rows, row{Record: *r, arrival: arrival, input: in, index: c.inputRows[in.index], sources: sources})
	c.inputRows[in.index]++
	own := &c.rows[len(c.rows)-1]
	own.Key = c.keep(r.Key)
	if keepsValue {
		own.Value = c.keep(r.Value)
	} else if r.Value != nil {
		own.Value = []byte{}
	}
	own.Headers = typed.CloneHeaders(r.Headers)
	for _, h := range r.Headers { // they count towards the chunk's size
		c.data = append(c.data, make([]byte, len(h.Key)+len(h.Value))...)
	}
}

func (c *chunk) keep(b []byte) []byte {
	switch {
	case b == nil:
		return nil
	case len(b) == 0:
		return []byte{}
	}
	c.data = append(c.data, b...)
	return c.data[len(c.data)-len(b) : len(c.data) : len(c.data)]
}

func (c *columns) grow(rows int) {
	c.keys.Grow(rows)
	c.values.Grow(rows)
	c.times, c.errs = resize(c.times, rows), resize(c.errs, rows)
}

// origin returns where a row came from.
func (r *row) origin() flow.Origin {
	return flow.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Seq: r.Seq}
}
