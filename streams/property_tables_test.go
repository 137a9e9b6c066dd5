package streams_test

import (
	"slices"
	"strconv"

	"github.com/streambed/streambed/streams"
)

// A propFold is one of the ways to aggregate a group.
type propFold int

const (
	propCounted propFold = iota
	propReduced
	propListed // into a large slice
	propBagged // into a large map
	propFolds
)

const propItemsPerRecord = 16

func propList[K any](_ K, value string, list []string) []string {
	if len(list) > 0 {
		list[0] = value // a shared accumulator would show this
	}
	return append(list, slices.Repeat([]string{value}, propItemsPerRecord)...)
}

func propStuff[K any](_ K, value string, bag propBag) propBag {
	if bag == nil {
		bag = propBag{}
	}
	for i := range propItemsPerRecord {
		bag[strconv.Itoa(propNumber(value)+i)]++
	}
	return bag
}

func propCountText[K any](_ K, n int64) string { return strconv.FormatInt(n, 10) }

func propListText[K any](_ K, list []string) string { return propMix(list...) }

func propBagText[K any](_ K, bag propBag) string {
	sum := 0
	for item, n := range bag {
		sum += (propNumber(item)%1009 + 1) * n * n
	}
	return strconv.Itoa(sum)
}

func propReduce(all, value string) string { return propMix(all, value) }

// propFolded aggregates the groups, and returns the rows as text beside the aggregation itself.
func propFolded[K any](g streams.KGroupedStream[K, string], fold propFold, name string, opts ...streams.Option,
) (streams.KTable[K, string], streams.Result) {
	switch fold {
	case propCounted:
		return propAsText(g.Count(name, opts...), propCountText[K])
	case propReduced:
		table := g.Reduce(name, propReduce, opts...)
		return table, table
	case propListed:
		return propAsText(streams.Aggregate(g, name, propList[K], opts...), propListText[K])
	}
	return propAsText(streams.Aggregate(g, name, propStuff[K], opts...), propBagText[K])
}

func propAsText[K, V any](table streams.KTable[K, V], text func(K, V) string) (streams.KTable[K, string], streams.Result) {
	return streams.MapTableValues(table, text), table
}

func propFoldAll[A any](records []propOutput, add func(key, value string, all A) A) (all A) {
	for _, r := range records {
		all = add(r.Key, r.Value, all)
	}
	return all
}

// of returns the fold of a group's records.
func (f propFold) of(records []propOutput) string {
	switch f {
	case propCounted:
		return strconv.Itoa(len(records))
	case propReduced:
		all := records[0].Value
		for _, r := range records[1:] {
			all = propReduce(all, r.Value)
		}
		return all
	case propListed:
		return propListText("", propFoldAll(records, propList[string]))
	}
	return propBagText("", propFoldAll(records, propStuff[string]))
}

func propLatestTime(records []propOutput) int64 { return propByTime(records)[len(records)-1].Time }

// propRunning checks an aggregation without windows: each record updates its key with the fold so far.
func propRunning(b propBatch, records []propOutput, fold func(group []propOutput) string) {
	var want []propOutput
	groups := map[string][]propOutput{}
	for _, r := range propWhole(records) {
		group := append(groups[r.Key], r)
		groups[r.Key] = group
		want = append(want, propOutput{Key: r.Key, Value: fold(group), Time: propLatestTime(group)})
	}
	b.emits(want)
	b.keeps(propLatest(want))
}

func propAggregating(name string, fold propFold) propOperator {
	return propOperator{name: name, add: func(d *propDrawing) propCheck {
		table, _ := propFolded(d.source().GroupByKey(), fold, d.step.label)
		d.keep(table)
		return func(b propBatch) { propRunning(b, b.input(0), fold.of) }
	}}
}

func propMixPair(key, left, right string) string { return propMixOuter(key, left, true, right, true) }

func propMixLeft(key, left, right string, found bool) string {
	return propMixOuter(key, left, true, right, found)
}

func propMixOuter(key, left string, hasLeft bool, right string, hasRight bool) string {
	return propMix(propOuterPair(key, left, hasLeft, right, hasRight))
}

func propSameKey(key, _ string) (string, bool) { return key, true }

// propJoiningTables is a join of two tables. outer says which sides need no partner.
func propJoiningTables(name string, outer [2]bool, partner func(key, value string) (string, bool),
	join func(left, right propStringTable, name string) propStringTable,
) propOperator {
	return propOperator{name: name, grows: true, add: func(d *propDrawing) propCheck {
		left := d.relation(true)
		right := d.relation(true)
		d.keep(join(left.table, right.table, d.step.label))
		return func(b propBatch) {
			want := map[string]string{}
			for key, value := range b.ended[right.label] {
				if outer[propRight] {
					want[key] = propMixOuter(key, "", false, value, true)
				}
			}
			for key, value := range b.ended[left.label] {
				other, names := partner(key, value)
				row, found := b.ended[right.label][other]
				if found = found && names; found || outer[propLeft] {
					want[key] = propMixLeft(key, value, row, found)
				}
			}
			b.keeps(want)
		}
	}}
}

// A propLookup is a kind of join of a stream with a table.
type propLookup struct{ left, on bool }

func (l propLookup) join(d *propDrawing, table propStringTable, opts ...streams.Option) stream {
	s := d.source()
	d.step.lookedUp = true
	switch l {
	case propLookup{}:
		return streams.JoinTable(s, table, propMixPair, opts...)
	case propLookup{left: true}:
		return streams.LeftJoinTable(s, table, propMixLeft, opts...)
	case propLookup{on: true}:
		return streams.JoinTableOn(s, table, propNewKey, propMixPair, opts...)
	}
	return streams.LeftJoinTableOn(s, table, propNewKey, propMixLeft, opts...)
}

// results returns what a record gives, if find looks up a key.
func (l propLookup) results(r propOutput, find func(key string) (string, bool)) []propOutput {
	key := r.Key
	if l.on {
		key = propNewKey(r.Key, r.Value)
	}
	row, found := find(key)
	if r.Value == propNone || !found && !l.left {
		return nil
	}
	return []propOutput{r.with(r.Key, propMixLeft(key, r.Value, row, found))}
}

func propLookingUp(name string, lookup propLookup) propOperator {
	return propOperator{name: name, add: func(d *propDrawing) propCheck {
		// The table has no say in when the stream's records come out.
		lineage := d.step.propLineage
		table := d.relation(false)
		d.step.propLineage = lineage
		d.emit(lookup.join(d, table.table))
		return func(b propBatch) {
			var want []propOutput
			rows := map[string]string{}
			find := func(key string) (string, bool) {
				if row, found := rows[key]; found && row != propNone {
					return table.view(key, row)
				}
				return "", false
			}
			for _, seen := range b.outputs {
				switch seen.label {
				case table.stored:
					rows[seen.Key] = seen.Value
				case b.step.tap(0):
					want = append(want, lookup.results(seen.propOutput, find)...)
				}
			}
			b.emits(want)
		}
	}}
}

func propViewing(name string, view func(key, value string) (string, bool), add func(propStringTable) propStringTable) propOperator {
	return propOperator{name: name, add: func(d *propDrawing) propCheck {
		from := d.relation(true)
		d.derive(add(from.table), from, view)
		return func(b propBatch) {
			want := map[string]string{}
			for key, value := range b.ended[from.label] {
				if value, ok := view(key, value); ok {
					want[key] = value
				}
			}
			b.keeps(want)
		}
	}}
}

// propRegrouping is an aggregation of a table. It leaves out the emptied groups, since a
// group that only coalesced updates pass through gets no row.
func propRegrouping(name string, fold propFold, add func(g streams.KGroupedTable[string, string], name string) propStringTable) propOperator {
	return propOperator{name: name, grows: true, add: func(d *propDrawing) propCheck {
		from := d.relation(true)
		d.keep(add(streams.GroupTableBy(from.table, propNewKey), d.step.label).Filter(func(_, value string) bool { return value != "0" }))
		return func(b propBatch) {
			groups := map[string][]propOutput{}
			for key, value := range b.ended[from.label] {
				group := propNewKey(key, value)
				groups[group] = append(groups[group], propOutput{Value: value})
			}
			want := map[string]string{}
			for key, group := range groups {
				want[key] = fold.of(group)
			}
			b.keeps(want)
		}
	}}
}

var propTableOperators = []propOperator{
	{name: "ToTable", add: func(d *propDrawing) propCheck {
		d.keep(d.source().ToTable(d.step.label))
		return func(b propBatch) {
			updates := b.of(b.step.label)
			b.sameInAnyOrder(propWhole(updates), propWhole(b.input(0)))
			if !b.step.lookedUp {
				updates = b.input(0)
			}
			b.keeps(propLatest(updates))
		}
	}},
	propViewing("Filter of a table", func(key, value string) (string, bool) { return value, propMostly(key, value) },
		func(table propStringTable) propStringTable { return table.Filter(propMostly) }),
	propViewing("MapTableValues", func(_, value string) (string, bool) { return propMix(value), true },
		func(table propStringTable) propStringTable { return streams.MapTableValues(table, propNewValue) }),
	{name: "Coalesce", add: func(d *propDrawing) propCheck {
		from := d.relation(true)
		d.step.coalesced = true
		d.keep(from.table.Coalesce().ToStream().ToTable(d.step.label))
		d.relations[len(d.relations)-1].table = from.table.Coalesce()
		return func(b propBatch) { b.keeps(b.ended[from.label]) }
	}},

	propAggregating("Count", propCounted),
	propAggregating("Reduce", propReduced),
	propAggregating("Aggregate into a slice", propListed),
	propAggregating("Aggregate into a map", propBagged),
	{name: "GroupBy", add: func(d *propDrawing) propCheck {
		fold := d.fold()
		table, _ := propFolded(streams.GroupBy(d.source(), propNewKey), fold, d.step.label)
		d.keep(table)
		return func(b propBatch) {
			records := b.input(0)
			for i, r := range records {
				records[i].Key = propNewKey(r.Key, r.Value)
			}
			propRunning(b, records, fold.of)
		}
	}},
	{name: "AggregateOrDelete", add: func(d *propDrawing) propCheck {
		table := streams.AggregateOrDelete(d.source().GroupByKey(), d.step.label, func(key, value string, list []string) ([]string, bool) {
			return propList(key, value, list), propMostly(key, value)
		})
		d.keep(streams.MapTableValues(table, propListText[string]))
		return func(b propBatch) {
			lists := map[string][]string{}
			for _, r := range propWhole(b.input(0)) {
				lists[r.Key] = propList(r.Key, r.Value, lists[r.Key])
				if !propMostly(r.Key, r.Value) {
					delete(lists, r.Key)
				}
			}
			want := map[string]string{}
			for key, list := range lists {
				want[key] = propListText(key, list)
			}
			b.keeps(want)
		}
	}},
	{name: "Cogroup", grows: true, add: func(d *propDrawing) propCheck {
		second := func(key, value string, list []string) []string { return propList(key, propMix(value), list) }
		first := streams.Cogroup(d.source().GroupByKey(), propList[string])
		table := first.With(streams.Cogroup(d.source().GroupByKey(), second)).Aggregate(d.step.label)
		d.keep(streams.MapTableValues(table, propListText[string]))
		return func(b propBatch) {
			var records []propOutput
			for _, seen := range b.outputs {
				switch {
				case seen.label == b.step.tap(0):
					records = append(records, seen.propOutput)
				case seen.label == b.step.tap(1) && seen.Value != propNone:
					records = append(records, seen.with(seen.Key, propMix(seen.Value)))
				}
			}
			propRunning(b, records, propListed.of)
		}
	}},
	propRegrouping("Count of a table", propCounted, func(g streams.KGroupedTable[string, string], name string) propStringTable {
		return streams.MapTableValues(g.Count(name), propCountText[string])
	}),
	propRegrouping("AggregateTable", propBagged, func(g streams.KGroupedTable[string, string], name string) propStringTable {
		subtract := func(key, value string, bag propBag) propBag { return propDrain(key, propStuff(key, value, nil), bag) }
		return streams.MapTableValues(streams.AggregateTable(g, name, propStuff[string], subtract), propBagText[string])
	}),

	propJoiningTables("JoinTables", bruteOuter["inner"], propSameKey, func(left, right propStringTable, name string) propStringTable {
		return streams.JoinTables(left, right, name, propMixPair)
	}),
	propJoiningTables("LeftJoinTables", bruteOuter["left"], propSameKey, func(left, right propStringTable, name string) propStringTable {
		return streams.LeftJoinTables(left, right, name, propMixLeft)
	}),
	propJoiningTables("OuterJoinTables", bruteOuter["outer"], propSameKey, func(left, right propStringTable, name string) propStringTable {
		return streams.OuterJoinTables(left, right, name, propMixOuter)
	}),
	propJoiningTables("JoinForeignKey", bruteOuter["inner"], propFewForeignKeys, func(left, right propStringTable, name string) propStringTable {
		return streams.JoinForeignKey(left, right, name, propFewForeignKeys, propMixPair)
	}),
	propJoiningTables("LeftJoinForeignKey", bruteOuter["left"], propFewForeignKeys, func(left, right propStringTable, name string) propStringTable {
		return streams.LeftJoinForeignKey(left, right, name, propFewForeignKeys, propMixLeft)
	}),

	propLookingUp("JoinTable", propLookup{}),
	propLookingUp("LeftJoinTable", propLookup{left: true}),
	propLookingUp("JoinTableOn", propLookup{on: true}),
	propLookingUp("LeftJoinTableOn", propLookup{left: true, on: true}),
	{name: "GlobalTable", add: func(d *propDrawing) propCheck {
		lookup := propLookup{left: d.random.IntN(2) == 0, on: true}
		d.emit(lookup.join(d, streams.GlobalTable(d.Topology, d.in.topic(propGlobal))))
		rows := propLatest(d.written(propGlobal))
		return propEach(false, func(r propOutput) []propOutput {
			return lookup.results(r, func(key string) (string, bool) {
				row, found := rows[key]
				return row, found
			})
		})
	}},
}

func propFewForeignKeys(key, value string) (string, bool) {
	return propNewKey(key, value), propNumber(value)%7 != 0
}
