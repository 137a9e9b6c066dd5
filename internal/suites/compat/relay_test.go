package compat_test

import (
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

var (
	calls   = topic{Name: "calls", Config: config{Partitions: 2}}
	offers  = topic{Name: "offers"}
	relayed = topic{Name: "relayed"}
)

// The relay's input. The first part leaves records waiting, one partition behind the other,
// and another writer's record between the relay's own.
const (
	firstCalls = `
		offers ada=1@1 bob=2@1
		calls ada=a@60 bob=b@61 dee=c@62 cy=d@63
		relayed eve=outside@64
		calls ada=e@80 bob=f@81 dee=g@82 cy=h@83
		calls ada=i@120`
	lastCalls = `
		offers ada=3@100
		calls ada=late@90 bob=j@84 dee=k@85 cy=l@86
		calls ada=m@130 bob=n@131 dee=o@132 cy=p@133`
)

// startRelay starts an application with the state that format 1 does not have: the times of
// partitions, a time that it was advanced to, records that wait, and copies of what it hands on.
func startRelay(db database) *application {
	a := &application{db: db, topology: streams.New("relay")}
	in := streams.From(a.topology, calls)
	sorted := streams.SortByTime(in, "sorter", 10*time.Second)
	report("late-calls", in.LateIn(sorted))
	sorted.To(relayed)
	table(a, "relayed", streams.From(a.topology, relayed).GroupByKey().Reduce("trail", concat))
	versions := streams.VersionedTable(a.topology, offers, time.Hour)
	report("offered", streams.JoinTable(in, versions, pair, streams.Grace(10*time.Second)))
	a.start()
	return a
}

func (db database) writeByRelay() {
	a := startRelay(db)
	expect.OK(db.t, a.AdvanceTo(db.t.Context(), time.Unix(50, 0)))
	a.play(firstCalls)
	expect.OK(db.t, a.Close())
}

// resumeRelay returns the relay's rows, and how its last input changes them.
func (db database) resumeRelay() []string {
	a := startRelay(db)
	rows := a.rows()
	a.play(lastCalls)
	rows = append(rows, changes(rows, a.rows())...)
	expect.OK(db.t, a.Close())
	return rows
}
