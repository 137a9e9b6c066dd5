package streams_test

import (
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A rule is behaviour that Kafka Streams lacks, so no recorded case shows it.
type rule struct {
	name, topology string
	params         confParams
	// steps has a line for each input: its topic, the record as in a script, and after
	// ">" all that it causes. A window is written key[start..end].
	steps string
}

func ruleJoin(kind string, before, after, grace int64) confParams {
	return confParams{Join: kind, Before: before, After: after, Grace: grace}
}

var ruleCases = []rule{
	{"a late record neither joins nor leaves unmatched", "stream-stream-outer", ruleJoin("outer", 5, 5, 2), `
		right a=R0@100
		left  z=L1@107
		left  a=L2@99
		left  a=L3@100 > a=L3|R0@100
		left  z=L4@200 > z=L1|null@107`},
	{"each side is late by its own reach", "stream-stream-inner", ruleJoin("inner", 2, 9, 0), `
		left  a=L0@100
		left  z=L1@103
		right a=R2@100
		right a=R3@101 > a=L0|R3@101
		left  a=L4@94  > a=L4|R3@101
		left  a=L5@93`},
	{"a record that left unmatched matches nothing later", "stream-stream-left", ruleJoin("left", 5, 5, 0), `
		left  a=L0@100
		left  b=L1@100
		right b=R2@100 > b=L1|R2@100
		right z=R3@105
		right z=R4@106 > a=L0|null@100
		right a=R5@104
		right b=R6@104 > b=L1|R6@104`},
	{"a tombstone does not move a join's clock", "stream-stream-outer", ruleJoin("outer", 5, 5, 0), `
		left  a=L0@100
		right a=-@200
		left  a=-@200
		right a=R3@101 > a=L0|R3@101
		left  z=L4@300`},
	{"an outer join emits null keys at once", "stream-stream-outer", ruleJoin("outer", 5, 5, 0), `
		left  -=L0@100 > -=L0|null@100
		right -=R1@100 > -=null|R1@100
		right =R2@100
		left  -=L3@100 > -=L3|null@100
		left  =L4@101  > =L4|R2@101
		left  z=L5@300`},
	{"a left join drops null keys on the right", "stream-stream-left", ruleJoin("left", 5, 5, 0), `
		right -=R0@100
		left  -=L1@100 > -=L1|null@100
		left  =L2@100
		left  z=L3@300 > =L2|null@100`},
	{"an inner join drops null keys", "stream-stream-inner", ruleJoin("inner", 5, 5, 0), `
		left  -=L0@100
		right -=R1@100
		right =R2@100
		left  =L3@100 > =L3|R2@100`},
	{"hopping windows skip tombstones", "hopping-grace0", confParams{Size: 10, Advance: 5}, `
		in a=x@6 > a[0..10]=^.x@6 a[5..15]=^.x@6
		in a=-@7
		in a=-@50
		in a=y@2 > a[0..10]=^.x.y@6`},
	{"sliding windows skip tombstones", "sliding-grace0", confParams{TimeDifference: 10}, `
		in a=x@1 > a[0..10]=^.x@1
		in a=-@5
		in a=-@50
		in a=y@1 > a[0..10]=^.x.y@1`},
	{"sessions skip tombstones", "session-grace0", confParams{Gap: 5}, `
		in a=x@1 > a[1..1]=.x@1
		in a=-@3
		in a=-@50
		in a=y@1 > a[1..1]=.x.y@1`},
	{"a tombstone closes no window", "suppress-tumbling", confParams{Size: 10, Advance: 10}, `
		in a=x@1
		in a=-@50
		in b=y@10 > a[0..10]=^.x@1`},
	{"a processor gets tombstones", "punctuator-stream-time", confParams{Interval: 10}, `
		in a=x@1  > a=1@1 tick=a=1@1
		in a=-@12 > a=12@12 tick=a=2@12`},
	{"a session is open at end plus gap plus grace", "suppress-session", confParams{Gap: 5, Grace: 7}, `
		in a=x@10
		in b=y@22
		in a=z@10
		in b=w@23  > a[10..10]=.x.z@10
		in a=v@10
		in c=u@100 > b[22..23]=.y.w@23`},
	{"sliding windows hold every accepted record", "sliding-grace0", confParams{TimeDifference: 10}, `
		in a=x@100 > a[90..100]=^.x@100
		in b=y@105 > b[95..105]=^.y@105
		in a=z@96  > a[97..107]=^.x@100
		in a=w@106 > a[96..106]=^.x.z.w@106 a[97..107]=^.x.w@106 a[101..111]=^.w@106
		in a=v@95
		in a=u@96  > a[96..106]=^.x.z.w.u@106`},
	{"a foreign key comes and goes", "foreign-key-inner", confParams{Join: "inner"}, `
		right X=R0@1
		left  a=-:1@2
		left  a=X:2@3 > a=X:2|R0@3
		left  a=-:3@4 > a=-@4
		right X=R4@5
		left  a=X:5@6 > a=X:5|R4@6`},
	{"an older right update keeps the left row's time", "foreign-key-left", confParams{Join: "left"}, `
		left  a=X:0@50 > a=X:0|null@50
		left  b=X:1@5  > b=X:1|null@5
		right X=R2@10  > a=X:0|R2@50 b=X:1|R2@10
		right X=R2@60  > a=X:0|R2@60 b=X:1|R2@60
		right X=-@20   > a=X:0|null@50 b=X:1|null@20`},
	{"deleting an absent row leaves a left join alone", "table-table-left", confParams{Join: "left"}, `
		left  a=-@1
		left  a=L1@5 > a=L1|null@5
		right a=-@9
		right a=R3@2 > a=L1|R3@5`},
	{"deleting an absent row leaves an outer join alone", "table-table-outer", confParams{Join: "outer"}, `
		right a=-@1
		right a=R1@5 > a=null|R1@5
		left  a=-@9
		left  b=L3@5 > b=L3|null@5
		right b=-@9
		left  a=L5@2 > a=L5|R1@5`},
	{"deleting an absent row starts no time limit and ends none", "suppress-time-limit", confParams{TimeLimit: 10}, `
		in b=-@0
		in a=x@1
		in c=-@50
		in b=y@2
		in c=z@11 > a=x@1
		in a=-@12 > b=y@2
		in d=w@22 > a=-@12 c=z@11`},
}

func TestRulesWithoutRecordings(t *testing.T) {
	for _, r := range ruleCases {
		f := confFile{Name: r.topology, Params: r.params, Compare: "stream", Cases: []confCase{ruleParse(r.steps)}}
		for _, mode := range confModes {
			t.Run(r.name+"/"+mode.name, func(t *testing.T) { expect.OK(t, f.compare(f.Cases[0], confPlay(t, mode, f)[0])) })
		}
	}
}

func ruleParse(steps string) (c confCase) {
	for i, line := range strings.Split(strings.TrimSpace(steps), "\n") {
		in, out, _ := strings.Cut(line, ">")
		name, in, _ := strings.Cut(strings.TrimSpace(in), " ")
		c.Input = append(c.Input, ruleRecords(name, in, 0)...)
		c.Output = append(c.Output, ruleRecords("out", out, i)...)
	}
	return c
}

func ruleRecords(name, text string, after int) (records []confRecord) {
	for _, m := range script(text) {
		r := confRecord{Topic: name, TS: m.Time.UnixMilli(), After: after}
		key, bounds, windowed := strings.Cut(strings.TrimSuffix(m.Key, "]"), "[")
		if windowed {
			first, last, _ := strings.Cut(bounds, "..")
			from := int64(confNumber(first))
			to := int64(confNumber(last))
			r.Start = &from
			r.End = &to
		}
		if !m.NoKey {
			r.Key = &key
		}
		if !m.Tombstone {
			r.Value = &m.Value
		}
		records = append(records, r)
	}
	return records
}
