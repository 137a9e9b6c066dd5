package streams_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// confTopologies builds what each file's description defines.
var confTopologies = map[string]func(*confRun){
	"stateless-chain":                confStateless,
	"word-count":                     confWordCount,
	"favourite-colour":               confFavouriteColour,
	"stream-to-table":                confToTable,
	"table-filter-mapvalues":         confTableFilter,
	"table-groupby-aggregate":        confTableAggregate,
	"groupbykey-count":               confCount,
	"groupbykey-reduce":              confReduce,
	"groupbykey-aggregate":           confAggregate,
	"cogroup":                        confCogroup,
	"tumbling-grace0":                confHopping,
	"tumbling-grace5":                confHopping,
	"hopping-grace0":                 confHopping,
	"hopping-grace5":                 confHopping,
	"sliding-grace0":                 confSliding,
	"sliding-grace5":                 confSliding,
	"session-grace0":                 confSession,
	"session-grace15":                confSession,
	"suppress-tumbling":              confFinalWindows,
	"suppress-session":               confFinalSessions,
	"suppress-time-limit":            confTimeLimit,
	"stream-stream-inner":            confStreamJoin,
	"stream-stream-inner-asymmetric": confStreamJoin,
	"stream-stream-left":             confStreamJoin,
	"stream-stream-left-asymmetric":  confStreamJoin,
	"stream-stream-outer":            confStreamJoin,
	"stream-stream-outer-asymmetric": confStreamJoin,
	"stream-stream-outer-timing":     confStreamJoin,
	"stream-table-inner":             confTableLookup,
	"stream-table-left":              confTableLookup,
	"stream-versioned-table-left":    confVersionedLookup,
	"stream-globaltable-left":        confGlobalLookup,
	"table-table-inner":              confTableJoin,
	"table-table-left":               confTableJoin,
	"table-table-outer":              confTableJoin,
	"foreign-key-inner":              confForeignKey,
	"foreign-key-left":               confForeignKey,
	"punctuator-stream-time":         confPunctuator,
}

func confMillis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (c *confRun) stream(name string) streams.KStream[string, string] {
	return streams.From(c.topology, c.topic(name))
}

func (c *confRun) table(name string) streams.KTable[string, string] {
	return streams.Table(c.topology, c.topic(name))
}

func confUpdates[K, V any](c *confRun, table streams.KTable[K, V]) {
	confTo(c, "out", table.ToStream())
}

// cut keeps the end of an aggregate, if the file asks for that.
func (c *confRun) cut(s string) string {
	if runes := []rune(s); c.KeepLast > 0 && len(runes) > c.KeepLast {
		return string(runes[len(runes)-c.KeepLast:])
	}
	return s
}

// confAppend returns an aggregator whose initial value is "^". It never returns the
// empty string, so the zero accumulator can stand for that.
func confAppend[K any](c *confRun, separator string) func(K, string, string) string {
	return func(_ K, value, aggregate string) string { return c.cut(cmp.Or(aggregate, "^") + separator + value) }
}

// confNumber panics on a value that is not a number, which stops the application.
func confNumber(s string) int {
	n, err := strconv.Atoi(s)
	if err != nil {
		panic(err)
	}
	return n
}

func confHead(_, value string) string {
	head, _, _ := strings.Cut(value, ":")
	return head
}

func confStateless(c *confRun) {
	numbers := streams.MapValues(c.stream("in"), func(_, v string) int { return confNumber(v) })
	mapped := streams.MapValues(numbers.Filter(func(_ string, n int) bool { return n != 0 }),
		func(_ string, n int) int { return n + 1 })
	confTo(c, "mapped", mapped)
	upper := streams.Map(mapped, func(k string, n int) (string, int) { return strings.ToUpper(k), n })
	branches := streams.FlatMap(upper, func(k string, n int, emit func(string, int)) {
		for i := range n % 3 {
			emit(k, n+i)
		}
	}).Branch(func(_ string, n int) bool { return n%2 == 0 }, func(_ string, n int) bool { return n >= 10 })
	even := streams.MapValues(branches[0], func(_ string, n int) string { return fmt.Sprint("even:", n) })
	big := streams.MapValues(branches[1], func(_ string, n int) string { return fmt.Sprint("big:", n) })
	confTo(c, "out", even.Merge(big))
	confTo(c, "rest", streams.SelectKey(branches[2], func(k string, n int) string { return k + strconv.Itoa(n) }))
}

func confWordCount(c *confRun) {
	words := streams.FlatMapValues(c.stream("in"), func(_, line string) []string {
		return strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return r == ' ' })
	})
	confUpdates(c, streams.GroupBy(words, byValue).Count("counts"))
}

func confFavouriteColour(c *confRun) {
	pairs := c.stream("in").Filter(func(_, v string) bool { return strings.Contains(v, ",") })
	streams.Map(pairs, func(_, v string) (string, string) {
		fields := strings.Split(strings.ToLower(v), ",")
		return fields[0], fields[1]
	}).Filter(func(_, colour string) bool {
		return slices.Contains([]string{"red", "green", "blue"}, colour)
	}).To(c.topic("user-colours"))
	confUpdates(c, streams.GroupTableBy(c.table("user-colours"), byValue).Count("counts"))
}

func confToTable(c *confRun) { confUpdates(c, c.stream("in").ToTable("rows")) }

func confTableFilter(c *confRun) {
	even := c.table("in").Filter(func(_, v string) bool { return confNumber(v)%2 == 0 })
	confUpdates(c, streams.MapTableValues(even, func(_, v string) int { return confNumber(v) * 10 }))
}

func confTableAggregate(c *confRun) {
	// Grouping keeps the value, so the row's key is moved into it beforehand.
	members := streams.MapTableValues(c.table("in"), func(k, v string) string { return strings.Replace(v, ":", ":"+k, 1) })
	fold := func(sign string) func(group, member, aggregate string) string {
		return func(group, member, aggregate string) string {
			return confAppend[string](c, sign)(group, strings.TrimPrefix(member, group+":"), aggregate)
		}
	}
	confUpdates(c, streams.AggregateTable(streams.GroupTableBy(members, confHead), "groups", fold("+"), fold("-")))
}

func confCount(c *confRun) { confUpdates(c, c.stream("in").GroupByKey().Count("counts")) }

func confReduce(c *confRun) {
	confUpdates(c, c.stream("in").GroupByKey().Reduce("rows", func(a, v string) string { return c.cut(a + "." + v) }))
}

func confAggregate(c *confRun) {
	confUpdates(c, streams.Aggregate(c.stream("in").GroupByKey(), "rows", confAppend[string](c, ".")))
}

func confCogroup(c *confRun) {
	left := streams.Cogroup(c.stream("left").GroupByKey(), confAppend[string](c, "<"))
	right := streams.Cogroup(c.stream("right").GroupByKey(), confAppend[string](c, ">"))
	confUpdates(c, left.With(right).Aggregate("rows"))
}

func (c *confRun) windowed(windows streams.Windows) streams.KTable[streams.Windowed[string], string] {
	grouped := streams.Window(c.stream("in").GroupByKey(), windows)
	return streams.Aggregate(grouped, "windows", confAppend[streams.Windowed[string]](c, "."))
}

func (c *confRun) fixedWindows() streams.Windows {
	if c.Advance == c.Size {
		return streams.Tumbling(confMillis(c.Size), confMillis(c.Grace))
	}
	return streams.Hopping(confMillis(c.Size), confMillis(c.Advance), confMillis(c.Grace))
}

func (c *confRun) sessions() streams.KTable[streams.Windowed[string], string] {
	grouped := streams.Sessions(c.stream("in").GroupByKey(), confMillis(c.Gap), confMillis(c.Grace))
	return streams.AggregateSessions(grouped, "sessions",
		func(_, value, aggregate string) string { return aggregate + "." + value },
		func(_, earlier, later string) string { return earlier + later })
}

func confHopping(c *confRun)       { confUpdates(c, c.windowed(c.fixedWindows())) }
func confFinalWindows(c *confRun)  { confTo(c, "out", c.windowed(c.fixedWindows()).Final()) }
func confSession(c *confRun)       { confUpdates(c, c.sessions()) }
func confFinalSessions(c *confRun) { confTo(c, "out", c.sessions().Final()) }

func confSliding(c *confRun) {
	confUpdates(c, c.windowed(streams.Sliding(confMillis(c.TimeDifference), confMillis(c.Grace))))
}

func confTimeLimit(c *confRun) {
	confUpdates(c, c.table("in").Suppress("held", confMillis(c.TimeLimit)))
}

func confOuter(_, left string, hasLeft bool, right string, hasRight bool) string {
	if !hasLeft {
		left = "null"
	}
	if !hasRight {
		right = "null"
	}
	return left + "|" + right
}

func confLeft(k, left, right string, found bool) string {
	return confOuter(k, left, true, right, found)
}
func confInner(k, left, right string) string { return confLeft(k, left, right, true) }

// The joins declare no output for a kind that they lack, so such a case fails.

func confStreamJoin(c *confRun) {
	left := c.stream("left")
	right := c.stream("right")
	within := streams.Within(confMillis(c.Before), confMillis(c.After), confMillis(c.Grace))
	switch c.Join {
	case "inner":
		confTo(c, "out", streams.JoinStreams(left, right, "join", within, confInner))
	case "left":
		confTo(c, "out", streams.LeftJoinStreams(left, right, "join", within, confLeft))
	case "outer":
		confTo(c, "out", streams.OuterJoinStreams(left, right, "join", within, confOuter))
	}
}

func (c *confRun) lookUp(table streams.KTable[string, string]) {
	switch c.Join {
	case "inner":
		confTo(c, "out", streams.JoinTable(c.stream("left"), table, confInner))
	case "left":
		confTo(c, "out", streams.LeftJoinTable(c.stream("left"), table, confLeft))
	}
}

func confTableLookup(c *confRun) { c.lookUp(c.table("right")) }

func confVersionedLookup(c *confRun) {
	c.lookUp(streams.VersionedTable(c.topology, c.topic("right"), confMillis(c.HistoryRetention)))
}

func confGlobalLookup(c *confRun) {
	left := c.stream("left")
	right := streams.GlobalTable(c.topology, c.topic("right"))
	switch c.Join {
	case "inner":
		confTo(c, "out", streams.JoinTableOn(left, right, confHead, confInner))
	case "left":
		confTo(c, "out", streams.LeftJoinTableOn(left, right, confHead, confLeft))
	}
}

func confTableJoin(c *confRun) {
	left := c.table("left")
	right := c.table("right")
	switch c.Join {
	case "inner":
		confUpdates(c, streams.JoinTables(left, right, "join", confInner))
	case "left":
		confUpdates(c, streams.LeftJoinTables(left, right, "join", confLeft))
	case "outer":
		confUpdates(c, streams.OuterJoinTables(left, right, "join", confOuter))
	}
}

func confForeignKey(c *confRun) {
	left := c.table("left")
	right := c.table("right")
	foreignKey := func(k, v string) (string, bool) { return confHead(k, v), confHead(k, v) != "-" }
	switch c.Join {
	case "inner":
		confUpdates(c, streams.JoinForeignKey(left, right, "join", foreignKey, confInner))
	case "left":
		confUpdates(c, streams.LeftJoinForeignKey(left, right, "join", foreignKey, confLeft))
	}
}

func confPunctuator(c *confRun) {
	counts := streams.NewKeyValueStore[string, int](c.topology, "counts")
	count := func(p *streams.Context[string, string], r streambed.Record[string, string]) error {
		n, _, err := counts.Get(p, r.Key)
		if err != nil {
			return err
		}
		p.Forward(r.Key, strconv.FormatInt(p.Now(streams.StreamTime).UnixMilli(), 10))
		return counts.Put(p, r.Key, n+1)
	}
	list := func(p *streams.Context[string, string], _ time.Time) error {
		var entries []string
		for row, err := range counts.All(p) {
			if err != nil {
				return err
			}
			entries = append(entries, fmt.Sprintf("%s=%d", row.Key, row.Value))
		}
		p.Forward("tick", strings.Join(entries, ","))
		return nil
	}
	confTo(c, "out", streams.Process(c.stream("in"), "counter", count,
		streams.Uses(counts), streams.Punctuate(streams.StreamTime, confMillis(c.Interval), list)))
}
