//go:build linux

package exactlyonce

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

// Given a number on a line of its input, a worker goes on until it has sent the copy of that
// record or a later one. It then says which one it holds, and waits for one of these lines
// before it commits.
const (
	goOn          = "go on"
	commitAndExit = "commit and exit"
	sendOffsets   = "send offsets and hold" // only confluent-kafka has a call for that step
)

// These begin the lines that a worker writes.
const (
	holding = "Holding"
	hasAll  = "Has all partitions"
	refused = "Refused" // it could not commit what it held
	failed  = "Failed:" // and has exited
)

// An application reads the input in a group, and writes a record to each output for each one.
type application struct {
	outputs []string
	// repartition is a topic that it both writes and reads, if it has one.
	repartition string
	// protocol is that of its group, if it joins one.
	protocol string
	// workers is how many processes run at once.
	workers int
	// start runs one. Its id stands for its transactional id and its local state.
	start func(s *server, id string) *child.Process
}

type worker struct {
	*child.Process
	id string
}

// A trial is one application on a server of its own.
type trial struct {
	*testing.T
	app     application
	random  *rand.Rand
	server  *server
	feeder  *feeder
	workers []worker
	// committed and uncommitted read the outputs all along, at those isolation levels.
	committed, uncommitted *reader

	ids, serverKills, workerKills, zombies int
}

func startTrial(t *testing.T, app application) *trial {
	t.Helper()
	tr := &trial{T: t, app: app, random: rand.New(rand.NewPCG(*seed, 0)), server: startServer(t)}
	tr.server.create(input)
	tr.server.create(app.outputs...)
	for range app.workers {
		tr.workers = append(tr.workers, tr.startWorker(tr.newID()))
	}
	tr.committed = tr.server.read(kgo.ReadCommitted(), app.outputs...)
	tr.uncommitted = tr.server.read(kgo.ReadUncommitted(), app.outputs...)
	tr.feeder = tr.server.feed()
	tr.awaitProgress()
	if app.protocol != "" { // franz-go falls back to the classic one in silence
		expect.Equal(t, tr.server.protocolOf(group), app.protocol, "the group's protocol")
	}
	return tr
}

// exactlyOnce wants an application to come through faults, which it applies in a random order.
func exactlyOnce(t *testing.T, app application, faults ...fault) {
	t.Helper()
	tr := startTrial(t, app)
	if *long {
		faults = slices.Repeat(faults, *rounds)
	}
	for _, i := range tr.random.Perm(len(faults)) {
		faults[i](tr)
		tr.awaitProgress()
	}
	expect.OK(t, tr.finish())
	aborted := len(without(tr.uncommitted.records(), tr.committed.records()))
	if aborted == 0 {
		t.Error("no fault made a transaction abort")
	}
	t.Logf("%d input records, %d kills of the server, %d kills of a worker, %d zombies, %d records seen and then aborted",
		tr.feeder.count(), tr.serverKills, tr.workerKills, tr.zombies, aborted)
}

func (tr *trial) newID() string {
	tr.ids++
	return fmt.Sprint("worker", tr.ids)
}

func (tr *trial) startWorker(id string) worker { return worker{tr.app.start(tr.server, id), id} }

// until also fails as soon as a worker does: no fault but fencing may cost one its life.
func (tr *trial) until(what string, holds func() bool) {
	tr.Helper()
	child.Until(tr, what, func() bool {
		for _, w := range tr.workers {
			if _, why, ok := strings.Cut(w.Output(), failed); ok {
				tr.Fatalf("%s failed:%s", w.id, why)
			}
		}
		return holds()
	})
}

// awaitProgress returns once the application has committed more than had been fed at the call.
func (tr *trial) awaitProgress() {
	tr.Helper()
	tr.awaitOutputs(tr.feeder.count() + 1 + tr.random.IntN(100))
}

func (tr *trial) awaitOutputs(n int) {
	tr.Helper()
	for _, topic := range tr.app.outputs {
		tr.until(fmt.Sprintf("%s has %d committed records", topic, n), func() bool { return tr.committed.count(topic) >= n })
	}
}

// finish lets the application read all its input, stops the server, and checks the outputs.
func (tr *trial) finish() error {
	tr.Helper()
	tr.feeder.stop()
	tr.until("the group has no lag in the input", func() bool { return tr.server.caughtUp(group, input) })
	if tr.app.repartition != "" {
		tr.until("the group has no lag in the repartition topic", func() bool { return tr.server.caughtUp(group, tr.app.repartition) })
	}
	tr.endOutputs()
	afterwards := tr.server.read(kgo.ReadCommitted(), tr.app.outputs...)
	tr.until("the readers reach the ends", func() bool { return tr.committed.ended() && tr.uncommitted.ended() && afterwards.ended() })
	for _, w := range tr.workers {
		w.Kill()
	}
	tr.server.stop()

	live := tr.committed.records()
	for name, records := range map[string][]record{
		"a client that read afterwards": afterwards.records(),
		"an embedded reader":            stored(tr.T, tr.server.dir, tr.app.outputs),
	} {
		if !slices.Equal(byPartition(records), byPartition(live)) {
			tr.Errorf("%s got %d records, and the client that read all along %d; %d and %d are not among the other's",
				name, len(records), len(live), len(without(records, live)), len(without(live, records)))
		}
	}
	return check(live, wanted(tr.feeder.count(), tr.app.outputs))
}

// endOutputs appends a record to each partition. A read_committed client gets it only when
// every transaction before it has ended.
func (tr *trial) endOutputs() {
	tr.Helper()
	var ends []*kgo.Record
	for _, topic := range tr.app.outputs {
		for p := range int32(partitions) {
			ends = append(ends, &kgo.Record{Topic: topic, Partition: p, Key: []byte(endKey)})
		}
	}
	client := tr.server.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	expect.OK(tr, client.ProduceSync(tr.Context(), ends...).FirstErr())
}
