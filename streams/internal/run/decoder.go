package run

import (
	"time"

	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
)

const (
	// minPreviewedRows is the fewest rows that are worth previews, unless each takes longer than slowRow.
	minPreviewedRows, slowRow = 16, 100 * time.Microsecond
	// costlyRow is the time for one row over which sharing the work saves more than it costs.
	costlyRow = 400 * time.Nanosecond
	// A chunk has as many rows as each goroutine gets through in chunkTime, and previews stop after
	// maxPreviewTime. A function can fill only so much memory in that time, whatever it makes.
	chunkTime, maxPreviewTime = 4 * time.Millisecond, 20 * time.Millisecond
)

// A decoder fills the columns of chunks.
type decoder struct {
	graph *Graph
	tasks int
	// always shares out the work even while it is cheap.
	always bool
	// rowTime is what each of the latest rows took.
	rowTime time.Duration
}

// rowLimit returns how many rows the next chunk should have.
func (d *decoder) rowLimit() int {
	rows := int(chunkTime/max(d.rowTime, 1)) * d.tasks
	return min(max(rows, d.tasks), maxChunkRows)
}

func (d *decoder) decode(c *chunk, wall int64) {
	for _, s := range d.graph.sources {
		c.columnsOf(s).grow(int(c.inputRows[s.input.index]))
	}
	tasks := 1
	c.previewed = len(c.rows) >= minPreviewedRows || len(c.rows) > 1 && d.rowTime > slowRow
	if c.previewed {
		for _, p := range d.graph.previews {
			p.prepare(&c.results[p.index], int(c.inputRows[p.source.input.index]), c.heavy)
		}
		if d.always || d.rowTime > costlyRow {
			tasks = min(d.tasks, len(c.rows))
		}
	}
	for len(c.previewers) < tasks {
		c.previewers = append(c.previewers, &previewer{results: c.results, inputs: d.graph.inputs})
	}
	began := time.Now()
	flow.Share(tasks, func(task int) {
		c.decodeRows(c.rows[len(c.rows)*task/tasks:len(c.rows)*(task+1)/tasks], c.previewers[task], wall, began)
	})
	if c.previewed {
		previewed := 0
		for _, w := range c.previewers[:tasks] {
			previewed += w.rows
		}
		d.rowTime = time.Since(began) * time.Duration(tasks) / time.Duration(max(previewed, 1))
		c.heavy = d.rowLimit() < maxChunkRows
	}
}

func (c *chunk) decodeRows(rows []row, w *previewer, wall int64, began time.Time) {
	const rowsPerCheck = 64
	w.keys, w.rows = w.keys[:0], 0
	previews := c.previewed
	for i := range rows {
		if isPowerOfTwo := i&(i-1) == 0; previews && i > 0 && (isPowerOfTwo || i%rowsPerCheck == 0) {
			previews = time.Since(began) < maxPreviewTime && len(w.keys) < maxChunkBytes
		}
		if previews {
			w.rows++
		}
		r := &rows[i]
		for _, s := range w.inputs[r.input].takers[r.sources] {
			if previews && s.skipsKeys && r.valueLen >= 0 && 0 <= r.keyLen && r.keyLen <= state.MaxKeyBytes {
				c.hashRow(r, s, w)
			} else {
				c.decodeRow(r, s, w, wall, previews && r.valueLen >= 0)
			}
		}
	}
}

// hashRow is decodeRow for a source of which no step needs more than the stored key.
func (c *chunk) hashRow(r *row, s *source, w *previewer) {
	w.time = r.stamp
	c.columnsOf(s).times[r.index] = r.stamp
	for _, p := range s.previews {
		w.keepKey(p, int(r.index), c.key(r))
	}
	r.inRun = s.takesColumns || s.takesTogether
}

func (c *chunk) decodeRow(r *row, s *source, w *previewer, wall int64, previews bool) {
	into, index := c.columnsOf(s), int(r.index)
	key, v := into.keys.At(index), into.values.At(index)
	var err error
	c.record(r, s.input, &w.record)
	if into.times[index], err = s.decode(&w.record, key, v, wall); err != nil {
		into.errs[index], r.undecodable = err, true
		return
	}
	if previews {
		w.time = into.times[index]
		complete := w.run(s.previews, index, key, v, c.key(r), r.keyLen >= 0)
		r.inRun = complete && s.takesColumns
	}
}
