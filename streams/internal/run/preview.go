package run

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A preview is a step whose flow.Preview can be done ahead for the records of one source.
type preview struct {
	*flow.Preview
	step    *flow.Step
	index   int // in Graph.previews, and in a chunk's results
	source  *source
	readers []*preview
	input   *preview // nil if it reads the source
	// verbatim says that the step stores the keys of the source's records as the topic has them.
	verbatim bool
}

// planDecoding works out what can be done ahead for a source's records, and what need not be done at all.
func (g *Graph) planDecoding(s *source) {
	s.skipsValues = !s.step.ValuesAreRead() && s.spec.Extract == nil && s.spec.Values.ReadsAnything()
	if s.input.handedOn {
		return // not every record that its readers get is a row
	}
	s.previews = g.findPreviews(s, s.step)
	s.skipsKeys = s.skipsValues && !s.spec.Ingestion && !s.spec.Processing && len(s.previews) == s.step.Readers(flow.Updated)
	for _, p := range s.previews {
		p.verbatim = p.Rows != nil && p.Keys.Inner == nil && p.Keys.Codec.ReadsAnything() && s.spec.Keys.ReadsAnything()
		s.skipsKeys = s.skipsKeys && p.verbatim && p.step.IgnoresKeys && !p.step.KeysAreRead()
	}
	s.skipsKeys = s.skipsKeys && len(s.previews) > 0
	for _, p := range s.previews {
		p.step.LacksKeys = s.skipsKeys
	}
	s.takesColumns = len(s.input.sources) == 1 && takeColumns(s.step, s.previews)
	s.takesTogether = g.mayTakeTogether(s)
}

// findPreviews adds the previews of the steps that read from, and returns them.
func (g *Graph) findPreviews(s *source, from *flow.Step) (found []*preview) {
	for _, step := range g.Steps {
		hasPreview := step.Preview.Rows != nil || step.Preview.Apply != nil && g.app.opts.Tasks > 1
		if !hasPreview || len(step.Inputs) != 1 || step.Inputs[0] != from {
			continue
		}
		p := &preview{Preview: &step.Preview, step: step, index: len(g.previews), source: s}
		g.previews, found = append(g.previews, p), append(found, p)
		if p.Apply != nil {
			p.readers = g.findPreviews(s, step)
		}
		for _, reader := range p.readers {
			reader.input = p
		}
	}
	return found
}

func (p *preview) newResults() (r flow.Results) {
	if p.NewKey != nil {
		r.Keys = p.NewKey.NewColumn()
	}
	if p.NewValue != nil {
		r.Values = p.NewValue.NewColumn()
	}
	return r
}

// prepare readies the results for so many records. With free, it lets go of what the last ones made.
func (p *preview) prepare(r *flow.Results, rows int, free bool) {
	r.Outcomes = resize(r.Outcomes, rows)
	clear(r.Outcomes)
	if p.Rows != nil {
		r.StoredKeys, r.Hashes = resize(r.StoredKeys, rows), resize(r.Hashes, rows)
		r.Prefetched = 0
		return
	}
	r.Errs = resize(r.Errs, rows)
	for _, column := range [...]*untyped.Column{r.Keys, r.Values} {
		if column != nil && free {
			column.Free()
		}
		if column != nil {
			column.Grow(rows)
		}
	}
}

func resize[T any](column []T, rows int) []T { return slices.Grow(column[:0], rows)[:rows] }

// A previewer is one goroutine's share of the previews of a chunk.
type previewer struct {
	inputs  []*input
	results []flow.Results
	// record is the one in hand, and time what its source made of it.
	record log.Record
	time   int64
	// keys has the stored keys that it has made for this chunk.
	keys []byte
	// rows is how many of the chunk's it has previewed.
	rows int
}

// run does previews, and those after them, for a record that is no tombstone. It is given the key that
// the topic has too, and reports whether none failed.
func (w *previewer) run(previews []*preview, row int, key, v untyped.Ref, topicKey []byte, hasKey bool) (complete bool) {
	complete = true
	for _, p := range previews {
		r := &w.results[p.index]
		if p.Rows != nil && !hasKey {
			complete = false
			continue
		}
		if p.verbatim && len(topicKey) <= state.MaxKeyBytes {
			w.keepKey(p, row, topicKey)
			continue
		}
		if p.Rows != nil {
			w.encodeKey(p, row, key)
			complete = complete && r.Outcomes[row] == flow.Kept
			continue
		}
		newKey, newValue := key, v
		if r.Keys != nil {
			newKey = r.Keys.At(row)
		}
		if r.Values != nil {
			newValue = r.Values.At(row)
		}
		switch keep, err := p.apply(key, v, newKey, newValue); {
		case err != nil:
			r.Outcomes[row], r.Errs[row] = flow.PreviewFailed, err
			complete = false
		case keep:
			r.Outcomes[row] = flow.Kept
			complete = w.run(p.readers, row, newKey, newValue, nil, hasKey || r.Keys != nil) && complete
		default:
			r.Outcomes[row] = flow.Rejected
		}
	}
	return complete
}

func (p *preview) apply(key, v, newKey, newValue untyped.Ref) (keep bool, err error) {
	defer flow.Recover(&err)
	return p.Apply(key, v, newKey, newValue)
}

// encodeKey leaves a key that cannot be encoded for its step to report.
func (w *previewer) encodeKey(p *preview, row int, key untyped.Ref) {
	var err error
	defer flow.Recover(&err)
	from := len(w.keys)
	w.keys, err = p.Keys.Append(w.keys, key)
	if err == nil {
		w.keepKey(p, row, w.keys[from:])
	}
}

// keepKey makes a stored key, or its window, the result for the record in hand.
func (w *previewer) keepKey(p *preview, row int, stored []byte) {
	if p.Window != nil {
		from := len(w.keys)
		start, end := p.Window(w.time)
		w.keys = layout.AppendWindow(w.keys, stored, start, end)
		stored = w.keys[from:]
	}
	r := &w.results[p.index]
	r.Outcomes[row], r.StoredKeys[row], r.Hashes[row] = flow.Kept, stored, state.Hash(stored)
}

// usePreviews hands the steps the results that a chunk has.
func (x *executor) usePreviews(c *chunk) {
	for _, p := range x.graph.previews {
		p.Results = nil
		if !c.previewed {
			continue
		}
		p.Results = &c.results[p.index]
		if p.Speculate != nil && x.app.opts.Tasks > 1 {
			p.Speculate(p.inputIn(c, x.app.opts.Tasks))
		}
	}
}

// inputIn returns the columns of a chunk that have the step's records.
func (p *preview) inputIn(c *chunk, tasks int) *flow.Columns {
	own := c.columnsOf(p.source)
	in := &flow.Columns{Times: own.times, Tasks: tasks}
	for before := p.input; before != nil; before = before.input {
		results := &c.results[before.index]
		in.Keys, in.Values = cmp.Or(in.Keys, results.Keys), cmp.Or(in.Values, results.Values)
	}
	in.Keys, in.Values = cmp.Or(in.Keys, own.keys), cmp.Or(in.Values, own.values)
	return in
}
