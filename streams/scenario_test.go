package streams_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

// laggingBy5 writes to two partitions in turn. The second is five minutes behind.
func laggingBy5(first, last int) string {
	return eachMinute(first, last, 5, "fast@%[2]d; left/1:slow@%[1]d")
}

// runningOn has stream time follow the wall clock as soon as the input pauses.
var runningOn = streams.Options{AdvanceIdleAfter: time.Second}

func TestPartitionsThatLagLoseNothing(t *testing.T) {
	playScenarios(t, []scenario{{
		name: "updates", topology: updatesOf(byMinute), partitions: 2,
		script: laggingBy5(0, 9), read: sumOfLatest, want: "20",
	}, {
		name: "final results", topology: finalsOf(byMinute), partitions: 2,
		script: laggingBy5(0, 9) + "; advance end", read: sumOfAll, want: "20",
	}, {
		name: "final results wait for the slowest", topology: finalsOf(byMinute), partitions: 2,
		script: laggingBy5(0, 3), want: "slow[0,1)=1@0 slow[1,2)=1@1",
	}, {
		name: "uploads a day apart", topology: updatesOf(byMinute), partitions: 2,
		script: "k@0..9; wait 24h; left/1:k@0..9", read: sumOfLatest, want: "20",
	}, {
		name: "hourly uploads", topology: finalsOf(byMinute), partitions: 2,
		script: "wait 1h; k@0..9; wait 5s; left/1:k@0..9; wait 1h; k@60..69; wait 5s; left/1:k@60..69; advance end",
		read:   sumOfAll, want: "40",
	}, {
		name: "closed for an hour", topology: finalsOf(byMinute), partitions: 2,
		script: laggingBy5(0, 4) + "; closed 1h; " + laggingBy5(5, 9) + "; advance end", read: sumOfAll, want: "20",
	}, {
		name: "closed between two uploads", topology: finalsOf(byMinute), partitions: 2,
		script: "k@0..9; closed 1h; left/1:k@0..9; advance end", read: sumOfAll, want: "20",
	}, {
		name: "uploads apart into retained windows", topology: updatesOf(byMinute, streams.RetainFor(aYear)), partitions: 2,
		script: "k@0..9; wait 2m; left/1:k@0..9", read: sumOfLatest, want: "20",
	}, {
		name: "a count without windows", partitions: 2,
		topology: func(r *scenarioRun) stream { return countsAsText(r.from("left").GroupByKey().Count("counts")) },
		script:   "ada@now+0; bob@now+0; ada@now+0", want: "ada=1@now+0 bob=1@now+0 ada=2@now+0",
	}, {
		name: "sliding windows", topology: updatesOf(streams.Sliding(10*time.Minute, 0)), partitions: 2,
		script: "left/1:a@3; a@15; a@8",
		want:   "a[0,10)=1@3 a[5,15)=1@15 a[0,10)=2@8 a[3,13)=1@8 a[5,15)=2@15 a[8,18)=1@15",
	}})
}

func TestRetentionWaitsForTheSlowestPartition(t *testing.T) {
	for _, mode := range []scenarioMode{playLive, playResumed, playReopened, playReplayed} {
		var counts minuteCounts
		r := newScenarioRun(t, scenario{partitions: 2, topology: func(r *scenarioRun) stream {
			counts = countIn(r.from("left"), byMinute, streams.RetainFor(2*time.Minute))
			return asText(counts.ToStream())
		}}, mode)
		r.play(laggingBy5(0, 9))
		var kept []string
		for row, err := range counts.All(r.app) {
			expect.OK(t, err)
			kept = append(kept, row.Key.Key[:1]+minuteName(row.Key.Start))
		}
		expect.Equal(t, strings.Join(kept, " "), "f6 f7 f8 f9 f10 f11 f12 f13 f14 s6 s7 s8 s9", string(mode))
	}
}

func TestIdlePartitionsHoldNothingBack(t *testing.T) {
	final := finalsOf(byMinute)
	playScenarios(t, []scenario{{
		name: "at first", topology: final, partitions: 2,
		script: "k@0..9; wait 59s", want: "",
	}, {
		name: "after a minute", topology: final, partitions: 2,
		script: "k@0..9; wait 1m", read: sumOfAll, want: "8",
	}, {
		name: "after AdvanceTo", topology: final, partitions: 2,
		script: "k@0..9; advance 11", read: sumOfAll, want: "10",
	}, {
		name: "a topic that does not exist", script: "k@0..9", want: "",
		topology: func(r *scenarioRun) stream {
			return asText(countIn(r.from("left").Merge(streams.From(r.topology, r.topic("absent"))), byMinute).Final())
		},
	}, {
		name: "a topic that does not exist, after a minute", script: "k@0..9; wait 1m", read: sumOfAll, want: "8",
		topology: func(r *scenarioRun) stream {
			return asText(countIn(r.from("left").Merge(streams.From(r.topology, r.topic("absent"))), byMinute).Final())
		},
	}, {
		name: "a partition that returns too late", topology: final, partitions: 2,
		script: "k@0..9; wait 1m; left/1:k@0..9; advance end", read: sumOfAll, want: "12", late: 8, replayed: "20",
	}, {
		name: "IdleAfter of an hour", topology: final, partitions: 2, opts: streams.Options{IdleAfter: time.Hour},
		script: "k@0..9; wait 59m; left/1:k@0..4; wait 1h", read: sumOfAll, want: "13",
	}, {
		name: "IdleAfter Forever", topology: final, partitions: 2, opts: streams.Options{IdleAfter: streambed.Forever},
		script: "k@0..9; wait 9000h; left/1:k@0..2; wait 9000h", want: "k[0,1)=2@0",
	}, {
		name: "IdleAfter AtOnce", topology: updatesOf(byMinute), partitions: 2, opts: streams.Options{IdleAfter: streams.AtOnce},
		script: "k@5; left/1:k@0", want: "k[5,6)=1@5", late: 1, replayed: "k[5,6)=1@5 k[0,1)=1@0",
	}, {
		name: "a lone session", topology: finalSessionsOf(15*time.Minute, 10*time.Minute), opts: runningOn,
		script: "a@0; wait 26m", want: "a[0,0)=1@0",
	}})
}

func TestTimesAheadOfTheClockCloseNothingEarly(t *testing.T) {
	final := finalsOf(byMinute)
	playScenarios(t, []scenario{{
		name: "one record from a fast clock", topology: final,
		script: "x@now+59; " + eachMinute(0, 49, 0, "a@now+%[1]d; wait 1m") + "; advance end", read: sumOfAll, want: "51",
	}, {
		name: "one record beyond MaxFuture", topology: final,
		script: "x@now+120; k@0..9; advance end", read: sumOfAll, want: "11",
	}, {
		name: "a writer that stays two hours ahead", topology: final, partitions: 2,
		script: eachMinute(0, 19, 120, "a@now+%[1]d left/1:b@now+%[2]d; wait 30s; a@now+%[1]d left/1:b@now+%[2]d; wait 30s"),
		read:   howMany, want: "18",
	}, {
		name: "a generator", topology: final,
		script: "k@now+5..now+14", want: "",
	}, {
		name: "a generator that calls AdvanceTo", topology: final,
		script: "k@now+5..now+14; advance now+16", read: sumOfAll, want: "10",
	}, {
		name: "Suppress",
		topology: func(r *scenarioRun) stream {
			return countsAsText(r.from("left").GroupByKey().Count("counts").Suppress("held", time.Minute))
		},
		script: "a@now+525600; a@0; b@2", want: "a=1@now+525600 a=2@now+525600",
	}, {
		name: "windows after Suppress",
		topology: func(r *scenarioRun) stream {
			held := r.from("left").ToTable("latest").Suppress("held", time.Minute)
			return asText(countIn(held.ToStream(), streams.Tumbling(time.Minute, 0)).Final())
		},
		script: "b@0; a@now+525600; a@0; b@1; b@2; b@3; b@4; b@5", want: "a[0,1)=1@0 b[1,2)=1@1 b[3,4)=1@3",
	}})
}

func TestWhichRecordsAreLate(t *testing.T) {
	playScenarios(t, []scenario{{
		name: "out of order in one partition", topology: updatesOf(byMinute),
		script: "a@5; a@0", want: "a[5,6)=1@5", late: 1,
	}, {
		name: "behind a record that the step skips", topology: finalsOf(byMinute),
		script: "-@5; a@0; advance end", want: "a[0,1)=1@0",
	}, {
		name: "given earlier times by a processor",
		topology: func(r *scenarioRun) stream {
			earlier := streams.Process(r.from("left"), "earlier", func(c *textContext, record textRecord) error {
				return c.ForwardMessage(message{Key: record.Key, Value: record.Value, Time: time.Unix(record.Time.Unix()/9, 0)})
			})
			return asText(countIn(earlier, streams.Tumbling(time.Minute, 0)).ToStream())
		},
		script: "k@0..9", read: sumOfLatest, want: "10",
	}, {
		name: "behind AdvanceTo", topology: finalsOf(byMinute), partitions: 2,
		script: "a@0; advance 10; a@1; left/1:a@9; advance end", want: "a[0,1)=1@0 a[9,10)=1@9", late: 1,
	}, {
		name: "behind AdvanceTo before a restart", topology: finalsOf(byMinute), partitions: 2,
		script: "a@0; advance 10; closed 1h; advance 2; a@0; left/1:a@7; a@9; advance end", want: "a[0,1)=1@0 a[9,10)=1@9", late: 2,
	}, {
		name: "behind AdvanceTo before any input", topology: finalsOf(byMinute),
		script: "advance 10; closed 1h; a@0; a@9; advance end", want: "a[9,10)=1@9", late: 1,
	}, {
		name: "final results in further windows", topology: fiveMinuteSums,
		script: eachMinute(0, 11, 0, "k@%[1]d"), want: "all[0,5)=5@4 all[5,10)=5@9",
	}})
}

func TestAGraceOfForeverMakesNothingLate(t *testing.T) {
	const disorder = "a@9000; wait 1h; a@0; advance end; a@0"
	const forever = streambed.Forever
	playScenarios(t, []scenario{{
		name: "tumbling", topology: updatesOf(streams.Tumbling(time.Minute, forever)),
		script: disorder, want: "a[9000,9001)=1@9000 a[0,1)=1@0 a[0,1)=2@0",
	}, {
		name: "hopping", topology: updatesOf(streams.Hopping(2*time.Minute, time.Minute, forever)),
		script: disorder, read: sumOfLatest, want: "4",
	}, {
		name: "sliding", topology: updatesOf(streams.Sliding(time.Minute, forever)),
		script: disorder, want: "a[8999,9000)=1@9000 a[0,1)=1@0 a[0,1)=2@0",
	}, {
		name: "sessions",
		topology: func(r *scenarioRun) stream {
			return asText(streams.Sessions(r.from("left").GroupByKey(), time.Minute, forever).Count("counts").ToStream())
		},
		script: disorder, want: "a[9000,9000)=1@9000 a[0,0)=1@0 a[0,0)=2@0",
	}, {
		name: "a join of streams", topology: joinedWithin(forever),
		script: disorder + "; right:a@9001 right:a@1", want: "a=l+r@9001 a=l+r@1 a=l+r@1",
	}})
}

func TestJoinsOfStreamsWaitForBothSides(t *testing.T) {
	playScenarios(t, []scenario{{
		name: "two loads", topology: joinedWithin(0),
		script: "#@0..99; wait 5s; right:#@0..99", read: howMany, want: "100",
	}, {
		name: "two loads a day apart", topology: joinedWithin(0),
		script: "#@0..99; wait 24h; right:#@0..99", read: howMany, want: "2", late: 98, replayed: "100",
	}, {
		name: "one side through a topic",
		topology: func(r *scenarioRun) stream {
			within := streams.Within(time.Minute, time.Minute, time.Minute)
			return streams.JoinStreams(viaTopic(r, r.from("left")), r.from("right"), "join", within, pair)
		},
		script: eachMinute(0, 99, 0, "#@%[1]d; right:#@%[1]d"), read: howMany, want: "100",
	}, {
		name: "windows after a left join",
		topology: func(r *scenarioRun) stream {
			paid := streams.SelectKey(followedBy(r, r.from("left"), "right", time.Minute), byValue)
			return asText(countIn(paid, streams.Tumbling(5*time.Minute, time.Minute)).ToStream())
		},
		script: "1@0; 2@10; right:2@11; right:0@120", want: "l+r[10,15)=1@11 l+none[0,5)=1@0",
	}, {
		name: "two left joins",
		topology: func(r *scenarioRun) stream {
			return followedBy(r, followedBy(r, r.from("left"), "right", time.Minute), "parcels", time.Minute)
		},
		script: "1@0; parcels:1@5; parcels:0@32; right:0@32; parcels:0@120; right:0@120; parcels:0@240; right:0@240",
		want:   "1=l+none+p@5",
	}, {
		name: "a side that stays silent", opts: runningOn,
		topology: func(r *scenarioRun) stream { return followedBy(r, r.from("left"), "right", 0) },
		script:   "1@now+0 2@now+0; wait 5m; right:2@now+5; wait 27m", want: "2=l+r@now+5 1=l+none@now+0",
	}})
}

func TestWhichRowARecordMeets(t *testing.T) {
	const prices, sales = "right:tea=10@0 right:tea=20@60 right:tea=30@600", "tea@30 tea@90"
	graceOf10 := versionedBy(24*time.Hour, streams.Grace(10*time.Minute))
	playScenarios(t, []scenario{{
		name: "a plain table",
		topology: func(r *scenarioRun) stream {
			return streams.JoinTable(r.from("left"), streams.Table(r.topology, r.input("right")), pair)
		},
		script: "right:tea=10@0; right:tea=20@2; tea@1", want: "tea=l+20@1",
	}, {
		name: "a table through a topic",
		topology: func(r *scenarioRun) stream {
			r.from("right").To(r.topic("via"))
			return streams.LeftJoinTable(r.from("left"), streams.Table(r.topology, r.topic("via")), pairOrNone)
		},
		script: "right:7@0; 7@6", want: "7=l+r@6",
	}, {
		name: "versions first", topology: versionedBy(10 * time.Minute),
		script: prices + "; wait 24h; " + sales, want: "tea=l+10@30 tea=l+20@90",
	}, {
		name: "versions last", topology: versionedBy(10 * time.Minute),
		script: sales + "; " + prices, want: "tea=l+none@30 tea=l+none@90", replayed: "tea=l+10@30 tea=l+20@90",
	}, {
		name: "a version within the grace", topology: graceOf10,
		script: "ann@1; right:ann@0; bo@60", want: "ann=l+r@1",
	}, {
		name: "a record waits out the grace", topology: graceOf10,
		script: "right:ann@0; ann@1; bo@10", want: "",
	}, {
		name: "waiting records leave in the order of their times", topology: graceOf10,
		script: "a@5; b@3; right:a=new@4 right:a=newer@6; c@15", want: "b=l+none@3 a=l+new@5",
	}, {
		name: "AdvanceTo ends the grace", topology: graceOf10,
		script: "ann@1; right:ann@0; closed 1h; advance 11", want: "ann=l+r@1",
	}, {
		name: "a grace with a computed key",
		topology: func(r *scenarioRun) stream {
			offers := streams.VersionedTable(r.topology, r.input("right"), time.Hour)
			return streams.JoinTableOn(r.from("left"), offers, byValue, pair, streams.Grace(10*time.Minute))
		},
		script: "1=ann@1 2=bo@2; right:ann@0; advance end", want: "1=ann+r@1",
	}})
}

func TestTimersAndPunctuatorsFollowTheWatermark(t *testing.T) {
	playScenarios(t, []scenario{{
		name: "an empty partition", topology: silenceAlerts, partitions: 2,
		script: "a@0 a@10; wait 1m", want: "a=silent@5",
	}, {
		name: "a lagging partition", topology: silenceAlerts, partitions: 2,
		script: laggingBy5(0, 9), want: "",
	}, {
		name: "all input stops", topology: silenceAlerts, partitions: 2,
		script: "a@now+0; wait 6m", want: "",
	}, {
		name: "all input stops, and time runs on", topology: silenceAlerts, partitions: 2, opts: runningOn,
		script: "a@now+0; wait 6m", want: "a=silent@now+5",
	}, {
		name: "no punctuation without a watermark", topology: minuteTicks, partitions: 2,
		script: "a@3", want: "a=l@3",
	}, {
		name: "the first punctuation", topology: minuteTicks, partitions: 2,
		script: "a@3; wait 1m", want: "a=l@3 tick=@3",
	}})
}

func TestSortByTimeGivesRecordsInTheOrderOfTheirTimes(t *testing.T) {
	sorted := sortedWithin(2 * time.Minute)
	playScenarios(t, []scenario{{
		name: "within the grace", topology: sorted,
		script: "c@3; a@1; b@2; d@4; e@20", want: "a=l@1 b=l@2 c=l@3 d=l@4",
	}, {
		name: "equal times stay as written", topology: sorted, partitions: 2,
		script: "z@1; left/1:m@1; a@1 z=again@1; advance end", want: "z=l@1 m=l@1 a=l@1 z=again@1",
	}, {
		name: "it waits for the slowest partition", topology: sorted, partitions: 2,
		script: "c@10 d@50; left/1:a@0; left/1:b@5", want: "a=l@0",
	}, {
		name: "late records", topology: sorted,
		script: "c@5; a@2; b@3; advance end", want: "late=a@2 b=l@3 c=l@5", late: 1,
	}, {
		name: "tombstones", topology: sorted,
		script: "a=-@2; a@1; a=@3; advance end", want: "a=l@1 a=-@2 a=@3",
	}, {
		name: "over a restart", topology: sorted,
		script: "b@2 d@3; closed 1h; a@1 c@2; closed 1h; advance end; closed 1h", want: "a=l@1 b=l@2 c=l@2 d=l@3",
	}, {
		name: "windows after it need no grace", partitions: 2,
		topology: func(r *scenarioRun) stream {
			in := streams.SortByTime(r.from("left"), "sorted", 2*time.Minute)
			return asText(countIn(in, streams.Tumbling(time.Minute, 0)).Final())
		},
		script: "k@3 k@1 k@9 k@7; left/1:k@2 left/1:k@0 left/1:k@8; k@20; advance end", read: sumOfAll, want: "8",
	}, {
		name: "two partitions", topology: sorted, partitions: 2, script: laggingBy5(0, 9) + "; advance end", want: "20",
		read: func(records []textRecord) string {
			if !slices.IsSortedFunc(records, func(a, b textRecord) int { return a.Time.Compare(b.Time) }) {
				return listByMinute(records)
			}
			return howMany(records)
		},
	}})
}
