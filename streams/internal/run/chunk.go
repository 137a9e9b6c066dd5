package run

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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

func newChunk(inputs []*input) *chunk {
	c := &chunk{columns: make([][maxSources]columns, len(inputs)), inputRows: make([]int32, len(inputs))}
	for i, in := range inputs {
		for j, s := range in.sources {
			c.columns[i][j] = columns{keys: s.spec.Keys.Type.NewColumn(), values: s.spec.Values.Type.NewColumn()}
		}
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
	*c = chunk{cut: of, rows: c.rows[:0], data: c.data[:0], columns: c.columns, inputRows: c.inputRows}
}

func (c *chunk) full() bool { return len(c.rows) >= maxChunkRows || len(c.data) >= maxChunkBytes }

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

// A decoder fills the columns of chunks.
type decoder struct {
	inputs []*input
	tasks  int
	// always shares out the work even while it is cheap.
	always bool
	// costly says that the latest rows took long enough to be worth sharing.
	costly bool
}

func (d *decoder) decode(c *chunk, wall int64) {
	const minSharedRows, costlyRow = 64, 400 * time.Nanosecond
	for _, in := range d.inputs {
		for _, s := range in.sources {
			c.columnsOf(s).grow(int(c.inputRows[in.index]))
		}
	}
	tasks := 1
	if d.always || d.costly {
		tasks = max(min(d.tasks, len(c.rows)/minSharedRows), 1)
	}
	began := time.Now()
	share(len(c.rows), tasks, func(from, to int) { c.decodeRows(c.rows[from:to], wall) })
	if len(c.rows) >= minSharedRows {
		d.costly = time.Since(began)*time.Duration(tasks) > time.Duration(len(c.rows))*costlyRow
	}
}

func (c *columns) grow(rows int) {
	c.keys.Grow(rows)
	c.values.Grow(rows)
	c.times = slices.Grow(c.times[:0], rows)[:rows]
	c.errs = slices.Grow(c.errs[:0], rows)[:rows]
}

func (c *chunk) decodeRows(rows []row, wall int64) {
	for i := range rows {
		r := &rows[i]
		for _, s := range r.input.sources {
			if into, index := c.columnsOf(s), int(r.index); r.feeds(s) {
				into.times[index], into.errs[index] = s.decode(&r.Record, into.keys.At(index), into.values.At(index), wall)
			}
		}
	}
}

// share has so many goroutines each do a part of the items.
func share(items, tasks int, do func(from, to int)) {
	if tasks == 1 {
		do(0, items)
		return
	}
	var group errgroup.Group
	finished := make([]bool, tasks)
	for task := range tasks {
		group.Go(func() error {
			do(items*task/tasks, items*(task+1)/tasks)
			finished[task] = true
			return nil
		})
	}
	_ = group.Wait() // failures are kept with their rows
	if slices.Contains(finished, false) {
		// A function called Goexit, as testing's Fatal does. Pass it on, as if
		// this goroutine had made the call.
		runtime.Goexit()
	}
}

// origin returns where a row came from.
func (r *row) origin() flow.Origin {
	return flow.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Seq: r.Seq}
}
