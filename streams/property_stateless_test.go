package streams_test

import (
	"context"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// propNewKey draws its keys from few, so that joins find partners.
func propNewKey(_, value string) string { return propKey(propNumber(value) % 4) }

func propNewValue(_, value string) string { return propMix(value) }

func propSeveral(_, value string) []string {
	return []string{value, propMix(value), propMix(value, value)}[:propNumber(value)%4]
}

func propMostly(_, value string) bool { return propNumber(value)%4 != 0 }

// propEach checks a step that replaces each record, and passes or skips tombstones.
func propEach(passesTombstones bool, replace func(r propOutput) []propOutput) propCheck {
	return func(b propBatch) {
		var want []propOutput
		for _, r := range b.input(0) {
			if r.Value != propNone {
				want = append(want, replace(r)...)
			} else if passesTombstones {
				want = append(want, r)
			}
		}
		b.emits(want)
	}
}

func propKeeping(keep func(key, value string) bool) propCheck {
	return propEach(true, func(r propOutput) []propOutput {
		if keep(r.Key, r.Value) {
			return []propOutput{r}
		}
		return nil
	})
}

func propUnchanged(b propBatch) { b.emits(b.input(0)) }

var (
	propMapped = propEach(false, func(r propOutput) []propOutput {
		return []propOutput{r.with(propNewKey(r.Key, r.Value), propMix(r.Value))}
	})
	propValuesMapped = propEach(true, func(r propOutput) []propOutput { return []propOutput{r.with(r.Key, propMix(r.Value))} })
)

// propCalling is an operator that acts outside the database.
func propCalling(name string, add func(s stream, call func(value string))) propOperator {
	return propOperator{name: name, add: func(d *propDrawing) propCheck {
		var got, want []string
		s := d.source()
		add(s, func(value string) { got = append(got, value) })
		d.emit(s)
		return func(b propBatch) {
			for _, r := range b.input(0) {
				if r.Value != propNone {
					want = append(want, r.Value)
				}
			}
			propSame(b.t, "the calls of "+b.what(), got, want)
		}
	}}
}

var propStatelessOperators = []propOperator{
	{name: "Filter", add: func(d *propDrawing) propCheck {
		d.emit(d.source().Filter(propMostly))
		return propKeeping(propMostly)
	}},
	{name: "Map", add: func(d *propDrawing) propCheck {
		d.emit(streams.Map(d.source(), func(k, v string) (string, string) { return propNewKey(k, v), propMix(v) }))
		return propMapped
	}},
	{name: "TryMap", add: func(d *propDrawing) propCheck {
		d.emit(streams.TryMap(d.source(), func(k, v string) (string, string, error) { return propNewKey(k, v), propMix(v), nil }))
		return propMapped
	}},
	{name: "MapValues", add: func(d *propDrawing) propCheck {
		d.emit(streams.MapValues(d.source(), propNewValue))
		return propValuesMapped
	}},
	{name: "TryMapValues", add: func(d *propDrawing) propCheck {
		d.emit(streams.TryMapValues(d.source(), func(_, v string) (string, error) { return propMix(v), nil }))
		return propValuesMapped
	}},
	{name: "SelectKey", add: func(d *propDrawing) propCheck {
		d.emit(streams.SelectKey(d.source(), propNewKey))
		return propEach(false, func(r propOutput) []propOutput { return []propOutput{r.with(propNewKey(r.Key, r.Value), r.Value)} })
	}},
	{name: "FlatMap", grows: true, add: func(d *propDrawing) propCheck {
		d.emit(streams.FlatMap(d.source(), func(k, v string, emit func(string, string)) {
			for _, value := range propSeveral(k, v) {
				emit(propNewKey(k, value), value)
			}
		}))
		return propEach(false, func(r propOutput) (all []propOutput) {
			for _, value := range propSeveral(r.Key, r.Value) {
				all = append(all, r.with(propNewKey(r.Key, value), value))
			}
			return all
		})
	}},
	{name: "FlatMapValues", grows: true, add: func(d *propDrawing) propCheck {
		d.emit(streams.FlatMapValues(d.source(), propSeveral))
		return propEach(true, func(r propOutput) (all []propOutput) {
			for _, value := range propSeveral(r.Key, r.Value) {
				all = append(all, r.with(r.Key, value))
			}
			return all
		})
	}},
	{name: "Branch", add: func(d *propDrawing) propCheck {
		predicates := []func(key, value string) bool{propMultipleOf(3), propMultipleOf(2)}
		branches := d.source().Branch(predicates...)
		chosen := d.random.IntN(len(branches))
		d.offer(branches[(chosen+1)%len(branches)])
		d.emit(branches[chosen])
		return propKeeping(func(key, value string) bool {
			return chosen == slices.Index([]bool{predicates[0](key, value), predicates[1](key, value), true}, true)
		})
	}},
	{name: "Merge", grows: true, add: func(d *propDrawing) propCheck {
		d.emit(d.source().Merge(d.source()))
		return func(b propBatch) { b.emits(b.of(b.step.tap(0), b.step.tap(1))) }
	}},
	{name: "To and From", add: func(d *propDrawing) propCheck {
		through := topic[string, string](d.step.label, 1+d.random.IntN(3))
		d.source().To(through)
		d.emit(streams.From(d.Topology, through))
		return propUnchanged
	}},
	{name: "To and Table", add: func(d *propDrawing) propCheck {
		through := topic[string, string](d.step.label, 1+d.random.IntN(3))
		d.source().To(through)
		d.keep(streams.Table(d.Topology, through))
		return func(b propBatch) { b.keeps(propLatest(b.input(0))) }
	}},
	{name: "ToChosen", add: func(d *propDrawing) propCheck {
		propDescribe(d.propRig, d.step.label, d.source()).
			ToChosen(func(streambed.Message[string, propOutput]) streambed.Topic[string, propOutput] { return propOutputs })
		return propUnchanged
	}},
	propCalling("ForEach", func(s stream, call func(string)) {
		s.ForEach(func(_, value string) error { call(value); return nil })
	}),
	propCalling("Peek", func(s stream, call func(string)) {
		s.Peek(func(_, value string) { call(value) })
	}),
	propCalling("Do", func(s stream, call func(string)) {
		streams.Do(s, func(_ context.Context, _, value string) error { call(value); return nil })
	}),
}
