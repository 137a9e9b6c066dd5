package layout

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/shape"
)

// A sentenceCase is a store as format 1 describes it, and what that means.
type sentenceCase struct {
	old  format1Store
	want Schema
}

// table returns a store of string keys and int64 values.
func table(kind, times string, settings Settings) sentenceCase {
	return sentenceCase{
		format1Store{Kind: kind, Key: "string", Value: "int64", Windows: times},
		Schema{Settings: settings, Codecs: map[Role]string{Keys: "string", Values: "int64"}},
	}
}

// with gives a role another codec. An empty name takes the role away.
func (c sentenceCase) with(role Role, codec string) sentenceCase {
	c.want.Codecs = maps.Clone(c.want.Codecs)
	c.want.Codecs[role] = codec
	if codec == "" {
		delete(c.want.Codecs, role)
	}
	return c
}

func (c sentenceCase) inWindow() sentenceCase {
	c.old.Key = "windowed " + c.old.Key
	c.want.KeyWindows++
	return c
}

func plainSentences() (all []sentenceCase) {
	for words, kind := range map[string]Kind{
		"table": KindTable, "count": KindCount, "reduce": KindReduce, "aggregate": KindAggregate,
		"table count": KindTableCount, "table aggregate": KindTableAggregate, "key-value store": KindKeyValueStore,
	} {
		all = append(all, table(words, "", Settings{Kind: kind}))
	}
	for words, kind := range map[string]Kind{"set of stream-time timers": KindStreamTimers, "set of wall-time timers": KindWallTimers} {
		timers := table(words, "", Settings{Kind: kind}).with(Values, "")
		timers.old.Value = ""
		all = append(all, timers)
	}
	return append(all,
		table("versioned table", "history 0 ms", Settings{Kind: KindVersioned}),
		table("versioned table", "history 9223372036854 ms", Settings{Kind: KindVersioned, HistoryMillis: 9223372036854}),
		table("suppression", "limit 0 ms", Settings{Kind: KindSuppression}),
		table("suppression", "limit 7 ms", Settings{Kind: KindSuppression, LimitMillis: 7}))
}

func joinSentences() (all []sentenceCase) {
	for words, join := range map[string]JoinType{"join": InnerJoin, "left join": LeftJoin, "outer join": OuterJoin} {
		streams := table(words+" of streams", "1 ms before, 2 ms after, grace 3 ms",
			Settings{Kind: KindStreamJoin, Join: join, BeforeMillis: 1, AfterMillis: 2, GraceMillis: 3})
		streams.old.Value = "json and bytes"
		all = append(all, streams.with(Values, "").with(LeftValues, "json").with(RightValues, "bytes"))
		all = append(all, table(words+" of tables", "", Settings{Kind: KindTableJoin, Join: join}))
		for windows, key := range []string{"my key", "windowed my key", "windowed windowed my key"} {
			foreign := table(words+" by foreign "+key+" key", "", Settings{Kind: KindForeignKeyJoin, Join: join})
			foreign.want.ForeignKeyWindows = windows
			all = append(all, foreign.with(ForeignKeys, "my key"))
		}
	}
	return all
}

func windowSentences() (all []sentenceCase) {
	for clause, retention := range map[string]int64{"": Forever, ", retained 0 ms": 0, ", retained 9 ms": 9} {
		add := func(kind, times string, settings Settings, input string) {
			settings.RetentionMillis = retention
			all = append(all, table(kind, times+clause, settings).with(InputValues, input).inWindow())
		}
		for words, kind := range map[string]Kind{"count": KindCount, "reduce": KindReduce, "aggregate": KindAggregate} {
			add(words, "windows of 60000 ms every 2 ms, grace 3 ms",
				Settings{Kind: kind, Window: HoppingWindows, SizeMillis: 60000, AdvanceMillis: 2, GraceMillis: 3}, "")
			add(words, "sessions with gap 4 ms, grace 0 ms", Settings{Kind: kind, Window: SessionWindows, GapMillis: 4}, "")
			for _, input := range []string{"json", "two\nlines, grace 1 ms"} {
				add(words, "sliding windows of 5 ms over "+input+", grace 6 ms",
					Settings{Kind: kind, Window: SlidingWindows, SizeMillis: 5, GraceMillis: 6}, input)
			}
		}
		add("window store", "windows", Settings{Kind: KindWindowStore, Window: CustomWindows}, "")
		add("session store", "windows", Settings{Kind: KindSessionStore, Window: CustomWindows}, "")
	}
	return all
}

func load(t *testing.T, old format1Store) (s Store) {
	t.Helper()
	encoded, err := json.Marshal(old)
	expect.OK(t, err)
	expect.OK(t, json.Unmarshal(encoded, &s))
	return s
}

func TestEverySentenceOfFormat1IsUnderstood(t *testing.T) {
	cases := []sentenceCase{{format1Store{Kind: "processor"}, Schema{Settings: Settings{Kind: KindProcessor}}}}
	for _, c := range slices.Concat(plainSentences(), joinSentences(), windowSentences()) {
		cases = append(cases, c, c.inWindow()) // any step can take the keys of a windowed one
	}
	for _, c := range cases {
		if got := load(t, c.old).Schema; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%+v gave %#v, want %#v", c.old, got, c.want)
		}
		expect.Equal(t, c.want.KeyFormat(), c.old.Key, "the codec of its changelog's keys")
	}
}

func TestAStoreOfFormat1IsWrittenBackStructured(t *testing.T) {
	const old = `{"id":4,"kind":"left join of streams","key":"windowed string","value":"json and bytes",` +
		`"windows":"1 ms before, 2 ms after, grace 3 ms","topics":"a b","detached":true,"changelog":9,"rebuilding":true}`
	var s Store
	expect.OK(t, json.Unmarshal([]byte(old), &s))
	schema, err := json.Marshal(s.Schema)
	expect.OK(t, err)
	expect.Equal(t, string(schema), `{"kind":"join of streams","join":"left","beforeMillis":1,"afterMillis":2,"graceMillis":3,`+
		`"codecs":{"keys":"string","left values":"json","right values":"bytes"},"keyWindows":1}`)
	expect.Equal(t, fmt.Sprintf("%d %q %t %d %t", s.ID, s.Topics, s.Detached, s.Changelog, s.Rebuilding), `4 ["a" "b"] true 9 true`)
	expect.Equal(t, s.Inputs == nil && s.Shapes == nil, true, "inputs and shapes are unknown")
}

func TestWordsThatFormat1NeverWroteAreRefused(t *testing.T) {
	for _, times := range []string{"windows of 5 ms", "history -1 ms", "limit 9223372036854775808 ms", "limit 1 ms, retained 1 ms"} {
		if schema, err := (format1Store{Kind: "count", Windows: times}).schema(); err == nil {
			t.Errorf("%q was read as %v", times, schema)
		}
	}
}

func TestAnAmbiguousSentenceMeansWhatTheTopologySays(t *testing.T) {
	s := load(t, format1Store{
		Kind: "join of streams", Key: "windowed id", Value: "salt and pepper and json", Windows: "0 ms before, 0 ms after, grace 0 ms",
	})
	wanted := Schema{Settings: s.Settings, Codecs: map[Role]string{Keys: "windowed id", LeftValues: "salt and pepper", RightValues: "json"}}
	expect.Equal(t, s.SchemaFor(wanted).Equal(wanted), true, "it fits the topology that wrote it")

	other := Schema{Settings: s.Settings, Codecs: map[Role]string{Keys: "id", LeftValues: "salt and pepper", RightValues: "json"}}
	expect.Equal(t, s.SchemaFor(other).Equal(s.Schema), true, "another topology has no say")
	s.Shapes = map[Role]*shape.Shape{Keys: shape.Named("id")}
	expect.Equal(t, s.SchemaFor(wanted).Equal(s.Schema), true, "none has once the store is written")
}

// FuzzFormat1 checks that whatever sentences are accepted come back the same once they are stored as data.
func FuzzFormat1(f *testing.F) {
	f.Add("left join by foreign windowed int64 key", "windowed string", "json", "")
	f.Add("outer join of streams", "string", "a and b and c", "1 ms before, 2 ms after, grace 3 ms")
	f.Add("count", "windowed string", "int64", "sliding windows of 5 ms over json, grace 6 ms, retained 7 ms")
	f.Add("processor", "", "", "limit 99999999999999999999 ms")
	f.Fuzz(func(t *testing.T, kind, key, value, times string) {
		encoded, err := json.Marshal(format1Store{Kind: kind, Key: key, Value: value, Windows: times})
		expect.OK(t, err)
		var first, second Store
		if json.Unmarshal(encoded, &first) != nil {
			return
		}
		encoded, err = json.Marshal(first)
		expect.OK(t, err)
		expect.OK(t, json.Unmarshal(encoded, &second))
		if !second.Equal(first.Schema) || second.String() != first.String() {
			t.Errorf("%#v came back as %#v", first.Schema, second.Schema)
		}
	})
}
