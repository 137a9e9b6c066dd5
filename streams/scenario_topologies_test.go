package streams_test

import (
	"fmt"
	"strconv"
	"time"

	"github.com/streambed/streambed/streams"
)

// The steps that scenarios are put together from. All take and give streams of text.

type minuteCounts = streams.KTable[streams.Windowed[string], int64]

// byMinute is the windows that most scenarios use.
var byMinute = streams.Tumbling(time.Minute, time.Minute)

func countIn(in stream, windows streams.Windows, opts ...streams.Option) minuteCounts {
	return streams.Window(in.GroupByKey(), windows).Count("counts", opts...)
}

// asText names each window by its key and its minutes.
func asText(counts streams.KStream[streams.Windowed[string], int64]) stream {
	return streams.Map(counts, func(w streams.Windowed[string], n int64) (string, string) {
		return fmt.Sprintf("%s[%s,%s)", w.Key, minuteName(w.Start), minuteName(w.End)), strconv.FormatInt(n, 10)
	})
}

func updatesOf(windows streams.Windows, opts ...streams.Option) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream { return asText(countIn(r.from("left"), windows, opts...).ToStream()) }
}

func finalsOf(windows streams.Windows) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream { return asText(countIn(r.from("left"), windows).Final()) }
}

func finalSessionsOf(gap, grace time.Duration) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream {
		return asText(streams.Sessions(r.from("left").GroupByKey(), gap, grace).Count("counts").Final())
	}
}

func countsAsText(counts streams.KTable[string, int64]) stream {
	return streams.MapValues(counts.ToStream(), func(_ string, n int64) string { return strconv.FormatInt(n, 10) })
}

func pairOrNone(key, value, other string, found bool) string {
	if !found {
		other = "none"
	}
	return pair(key, value, other)
}

// viaTopic writes the records to a topic, and reads them back.
func viaTopic(r *scenarioRun, in stream) stream {
	in.To(r.topic("via"))
	return streams.From(r.topology, r.topic("via"))
}

func joinedWithin(grace time.Duration) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream {
		return streams.JoinStreams(r.from("left"), r.from("right"), "join", streams.Within(time.Minute, time.Minute, grace), pair)
	}
}

// followedBy pairs each record with those of a topic that follow it within half an hour, or with none.
func followedBy(r *scenarioRun, in stream, name string, grace time.Duration) stream {
	return streams.LeftJoinStreams(in, r.from(name), name+"-join", streams.Within(0, 30*time.Minute, grace), pairOrNone)
}

func versionedBy(history time.Duration, opts ...streams.Option) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream {
		return streams.LeftJoinTable(r.from("left"), streams.VersionedTable(r.topology, r.input("right"), history), pairOrNone, opts...)
	}
}

// silenceAlerts reports each key that has had no record for five minutes.
func silenceAlerts(r *scenarioRun) stream {
	timers := streams.NewTimers[string](r.topology, "timers", streams.StreamTime)
	return streams.Process(r.from("left"), "alerts", func(c *textContext, record textRecord) error {
		return timers.Set(c, record.Key, c.Now(streams.StreamTime).Add(5*time.Minute))
	}, streams.OnTimer(timers, func(c *textContext, key string, _ time.Time) error {
		c.Forward(key, "silent")
		return nil
	}))
}

// minuteTicks passes the records on, and adds a tick for each minute of stream time.
func minuteTicks(r *scenarioRun) stream {
	return streams.Process(r.from("left"), "ticks", func(c *textContext, record textRecord) error {
		c.Forward(record.Key, record.Value)
		return nil
	}, streams.Punctuate(streams.StreamTime, time.Minute, func(c *textContext, _ time.Time) error {
		c.Forward("tick", "")
		return nil
	}))
}

// fiveMinuteSums sums up the final counts of each minute, with no grace in either step.
func fiveMinuteSums(r *scenarioRun) stream {
	counts := countIn(r.from("left"), streams.Tumbling(time.Minute, 0)).Final()
	all := streams.GroupBy(counts, func(streams.Windowed[string], int64) string { return "all" })
	sums := streams.Window(all, streams.Tumbling(5*time.Minute, 0)).Reduce("sums", func(sum, n int64) int64 { return sum + n })
	return asText(sums.Final())
}

// sortedWithin is SortByTime, with its late records after it under the key "late".
func sortedWithin(grace time.Duration) func(*scenarioRun) stream {
	return func(r *scenarioRun) stream {
		in := r.from("left")
		sorted := streams.SortByTime(in, "sorted", grace)
		return sorted.Merge(streams.Map(in.LateIn(sorted), func(key, _ string) (string, string) { return "late", key }))
	}
}
