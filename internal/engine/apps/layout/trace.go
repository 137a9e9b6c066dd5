package layout

import (
	"slices"
	"strings"
)

// Trace follows each source's records through the steps of a topology. It returns their trails
// into stores and output topics. keyCodec names the codec that a source reads its keys with.
func Trace(steps []Step, stores map[string]Store, keyCodec func(step int) string) (trails []Trail) {
	leaving := make([][]Trail, len(steps))
	for id, step := range steps {
		if step.Source != "" {
			leaving[id] = []Trail{{Topic: step.Source, Codec: keyCodec(id), Reach: OwnKey}}
		}
		kept, passed := make([][]Trail, len(step.Inputs)), make([][]Trail, len(step.Inputs))
		for input, from := range step.Inputs {
			if from < 0 || from >= id {
				continue // the catalog is damaged
			}
			for _, arriving := range leaving[from] {
				stepKeeps, stepPasses := traceStep(step, stores[step.Store].Schema, input, arriving)
				kept[input] = slices.Concat(kept[input], stepKeeps, traceUses(step, steps, stores, arriving))
				passed[input] = append(passed[input], stepPasses...)
			}
		}
		for input := range step.Inputs {
			var partners []string
			if step.Name != mergeStep {
				partners = keyGivers(slices.Concat(slices.Concat(passed[:input]...), slices.Concat(passed[input+1:]...)))
			}
			trails = addTrails(trails, joined(kept[input], partners)...)
			leaving[id] = addTrails(leaving[id], joined(passed[input], partners)...)
		}
	}
	return trails
}

// keyGivers returns the topics of the trails that still have their own keys.
func keyGivers(trails []Trail) (topics []string) {
	for _, t := range trails {
		if t.Reach == OwnKey {
			topics = append(topics, t.Topic)
		}
	}
	return topics
}

func joined(trails []Trail, with []string) []Trail {
	for i := range trails {
		trails[i].With = union(trails[i].With, with)
	}
	return trails
}

// addTrails makes one trail of two that go the same way, which says only what is true of both.
func addTrails(trails []Trail, more ...Trail) []Trail {
	for _, t := range more {
		i := slices.IndexFunc(trails, t.sameWay)
		if i < 0 {
			trails = append(trails, t)
			continue
		}
		trails[i].Through = union(trails[i].Through, t.Through)
		trails[i].With = intersection(trails[i].With, t.With)
	}
	return trails
}

// The names of the steps that traceStep treats by themselves.
const (
	mergeStep      = "merge" // the one step whose inputs need not mean the same by a key
	chosenSinkStep = "to chosen topics"
	lookupStep     = "join table"    // or ends it
	lookupOnStep   = "join table on" // by a computed key
)

// keyKeepingSteps are those without a store whose results have the keys of their input. Any other
// is taken to make new keys, so erasure stops there and reports what lies beyond.
var keyKeepingSteps = []string{
	"filter", "map values", "try map values", "flat map values", "records", mergeStep, "branch", "cogroup", "final", "late", "to stream",
}

// tableSteps are those without a store that make a table of a table, with the same keys.
var tableSteps = []string{"filter table", "map table values", "coalesce"}

// traceStep returns what a step keeps of a trail that arrives on one of its inputs, and what it passes on.
func traceStep(step Step, store Schema, input int, t Trail) (kept, passed []Trail) {
	name := step.Name
	switch {
	case step.Sink != "" || name == chosenSinkStep:
		t = t.asStream()
		t.Output = step.Sink
		return []Trail{t}, nil
	case step.Store != "" && store.Kind != KindWaiting:
		return traceStore(step.Store, store, input, t)
	case strings.HasSuffix(name, lookupStep) || strings.HasSuffix(name, lookupOnStep):
		if input == 0 && step.Store != "" {
			kept = []Trail{t.asStream().into(step.Store, BothSides)}
		}
		if input == 1 && strings.HasSuffix(name, lookupOnStep) {
			t = t.under(OtherKey)
		}
		return kept, []Trail{t.asStream()}
	case name == "late" && input == 1: // the step that dropped them
		return nil, nil
	case name == "group table by":
		return nil, []Trail{t.under(Retractable)}
	case slices.Contains(tableSteps, name):
		return nil, []Trail{t}
	case slices.Contains(keyKeepingSteps, name) || strings.HasPrefix(name, "branch "):
		return nil, []Trail{t.asStream()}
	}
	return nil, []Trail{t.under(OtherKey)}
}

func traceStore(name string, store Schema, input int, t Trail) (kept, passed []Trail) {
	side := BothSides
	switch {
	case store.Kind == KindProcessor: // its own store has only its time
		t = t.asStream()
		t.Through = union(t.Through, []string{name})
		return nil, []Trail{t}
	case store.Kind == KindDeduplication && store.Codecs[Keys] == "": // it goes by ids of the program's
		return []Trail{t.under(OtherKey).into(name, side)}, []Trail{t}
	case store.Kind == KindForeignKeyJoin && input == 1:
		if t.Reach == OwnKey {
			return []Trail{t.into(name, ForeignSide)}, []Trail{t.under(Retractable)}
		}
	case store.Kind == KindStreamJoin:
		side = [...]Side{LeftSide, RightSide}[min(input, 1)]
	case store.Kind == KindSuppression: // it holds a retraction back
		t = t.asStream()
	}
	if store.Window != "" && t.Reach == OwnKey {
		t.Windows++
	}
	return []Trail{t.into(name, side)}, []Trail{t}
}

// traceUses returns the trails into a processor's stores. They are taken to have the keys of its
// records, unless Trails.OtherKeys says otherwise.
func traceUses(processor Step, steps []Step, stores map[string]Store, t Trail) (kept []Trail) {
	for _, id := range processor.Uses {
		if id < 0 || id >= len(steps) {
			continue
		}
		name := steps[id].Store
		trail := t.asStream().into(name, BothSides)
		if stores[name].Window != "" && trail.Reach == OwnKey {
			trail.Windows++
		}
		kept = append(kept, trail)
	}
	return kept
}

// under returns the trail after a step that makes new keys.
func (t Trail) under(reach Reach) Trail {
	if t.Reach == OtherKey {
		reach = OtherKey
	}
	return Trail{Topic: t.Topic, Reach: reach, Through: t.Through}
}

// asStream returns the trail in a stream, from which nothing can be taken back.
func (t Trail) asStream() Trail {
	if t.Reach == Retractable {
		t.Reach = OtherKey
	}
	return t
}

func (t Trail) into(store string, side Side) Trail {
	t.Store = store
	t.Side = side
	return t
}
