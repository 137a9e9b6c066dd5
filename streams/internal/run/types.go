package run

import (
	"fmt"
	"maps"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
)

// A StoredType is one that a store holds.
type StoredType struct {
	Role  layout.Role
	Shape *shape.Shape
}

// shapes are a store's, as the catalog has them.
type shapes = map[layout.Role]*shape.Shape

func (s *StoreSpec) shapes() shapes {
	all := shapes{}
	for _, t := range s.Types {
		all[t.Role] = t.Shape
	}
	return all
}

// typeProblem says why a store cannot go on with the topology's kind, windows and types,
// or returns "". It notes what the types add to the store's shapes.
func (a *App) typeProblem(s *StoreSpec, have layout.Store) (problem string, err error) {
	idle, err := a.isIdle(s, have)
	if err != nil {
		return "", err
	}
	if idle {
		if !have.Equal(s.Schema) || !maps.EqualFunc(s.shapes(), have.Shapes, (*shape.Shape).Equal) {
			a.notes.shapes[s] = s.shapes()
		}
		return "", nil
	}
	have.Schema = have.SchemaFor(s.Schema)
	changed := fmt.Sprintf("has changed from %v, to %v", have.Schema, s.Schema)
	if s.waits() {
		have.GraceMillis = s.GraceMillis
	}
	// The codec of the values may be another, if it upgrades the stored ones.
	if have.Settings != s.Settings || !have.SameKeys(s.Schema) {
		return changed, nil
	}
	merged := shapes{}
	for _, t := range s.Types {
		sampler := func(size layout.SampleSize) func() []shape.Record {
			return func() (sample []shape.Record) {
				if err == nil {
					sample, err = have.Sample(a.db.Store(), a.catalog.ID, t.Role, size)
				}
				return sample
			}
		}
		stored := shape.Stored{Shape: have.Shapes[t.Role], Sample: sampler(layout.SmallSample), Wider: sampler(layout.LargeSample)}
		if stored.Shape == nil {
			// Later checks rely on what this one records, so it looks far.
			stored = shape.Stored{Shape: shape.Named(have.Codecs[t.Role]), Sample: sampler(layout.LargeSample)}
		}
		var misfit error
		merged[t.Role], misfit = stored.Rewrite(t.Shape)
		switch {
		case err != nil:
			return "", err
		case misfit != nil && have.Codecs[t.Role] != s.Codecs[t.Role]:
			return fmt.Sprintf("%s: %v", changed, misfit), nil
		case misfit != nil:
			return fmt.Sprintf("has %s that do not fit their type: %v", t.Role, misfit), nil
		}
	}
	if !have.Equal(s.Schema) || !maps.EqualFunc(merged, have.Shapes, (*shape.Shape).Equal) {
		a.notes.shapes[s] = merged
	}
	return "", nil
}

// checkRebuilt is the check of types for a store that has just been filled from its changelog.
func (a *App) checkRebuilt(s *StoreSpec) error {
	problem, err := a.typeProblem(s, a.catalog.Stores[s.Name])
	if problem != "" {
		return errs.New(ErrChanged, "application %s: store %s %s; %s", a.name, s.Name, problem, waysPastChanges)
	}
	return err
}

// noteShapes adds the topology's types to the catalog, and reports whether that changed
// it. It waits for the first round that writes, so that a program which only starts the
// application binds no later one.
func (a *App) noteShapes() (noted bool) {
	for s, merged := range a.notes.shapes {
		have := a.catalog.Stores[s.Name]
		have.Schema, have.Shapes = s.Schema, merged
		a.catalog.Stores[s.Name] = have
		noted = true
	}
	clear(a.notes.shapes)
	return noted
}
