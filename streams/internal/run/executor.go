package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/streams/internal/flow"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// An executor takes the input through a graph, record by record, and commits rounds of it.
type executor struct {
	app     *App
	section *section
	graph   *Graph
	reader  *reader
	shown   []*flow.Step // those whose figures it publishes

	cut   *cut
	chunk *chunk
	// serial numbers the chunk, and row is the index of the one in hand. See linkRows for links.
	serial uint64
	row    int
	links  []int32
	// runPartitions are those of the run in hand.
	runPartitions []int
	// deliverRow is x.deliver, which as a value would be allocated for each record.
	deliverRow func()
	takers     []*source // of the row in hand
	commit     uint64    // of the latest row
	// aheadThrough is the latest commit of which a part has been read ahead, other than one that compaction has thinned.
	aheadThrough uint64

	keepsTime               bool
	progress, savedProgress progress
	advanced                int64 // the latest call of AdvanceTo that has been carried out
	alarm                   alarm
	// caughtUp says that the latest chunk ended its cut, and savesUptime that the uptime is worth a commit.
	caughtUp, savesUptime bool
	// undrained are the inputs whose drainedKey is to be set, once draining is over.
	undrained []*input
	draining  bool

	outputs outputs
	staged  stagedOutputs
	// latestCopies has the last run that each partition was given. It belongs to the commit lock.
	latestCopies map[copyPlace]offsetRange
	effects      effects
	rounds       roundKeeper
	// moreOps go last into the round's commit.
	moreOps  []store.Op
	fillers  []*filler
	nextFill time.Time

	// background runs a function until it returns or the executor does.
	background func(func(context.Context))
	halting    atomic.Int32
	// finished says that it has halted at the end of its input, or of its pass.
	finished bool
}

func newExecutor(a *App, s *section) (*executor, error) {
	x := &executor{app: a, section: s, advanced: watermark.Beginning, alarm: alarm{stop: func() {}}, latestCopies: map[copyPlace]offsetRange{}}
	var err error
	if x.progress, err = a.loadProgress(s.keys); err != nil {
		return nil, err
	}
	x.savedProgress = x.progress
	x.graph = x.build()
	x.resumeCounts()
	if s.replay != nil {
		s.replay.adapt(x.graph)
	} else if x.undrained, err = a.undrained(x.graph); err == nil {
		err = x.addFillers()
	}
	if err := cmp.Or(err, x.graph.State.Err()); err != nil {
		return nil, err
	}
	x.keepsTime = x.graph.KeepsTime()
	x.deliverRow = x.deliver
	x.staged.init(&x.graph.State.Journal)
	x.effects.limit = firstDeferredCalls
	x.rounds.init(x.progress.isPartial())
	x.graph.InHand, x.graph.Origin = x.progress.hasRecordInHand(), x.progress.origin

	// A new application has handed nothing on before, so the records of other writers keep their order.
	x.draining = len(x.undrained) > 0 && slices.ContainsFunc(x.graph.inputs, func(in *input) bool {
		read, _ := a.placeIn(in.name)
		return read
	})
	var drained []*input
	if x.draining {
		drained = x.undrained
	}
	for _, in := range drained {
		if a.topics[in.name].WasWritten() {
			in.drained = drainedRecords
		}
	}
	x.reader = newReader(a, x.graph, drained)
	return x, nil
}

var (
	errGoexit = errors.New("streambed: a function of the topology ended its goroutine, as testing's Fatal does")
	// errClosing ends the work of an application that is being closed.
	errClosing = errors.New("the application is closing")
)

// execute calls run, with read beside it, and returns once all that they began has ended.
func (x *executor) execute(read func(context.Context), run func() error) error {
	// Either goroutine runs users' code, which may end it without returning.
	reading, stopReading := context.WithCancel(context.Background())
	defer stopReading()
	readErr, runErr := errGoexit, errGoexit
	var group errgroup.Group
	x.background = func(work func(context.Context)) {
		group.Go(func() error {
			work(reading)
			return nil
		})
	}
	group.Go(func() error {
		defer func() {
			if readErr != nil {
				x.app.stop()
			}
		}()
		read(reading)
		readErr = nil
		return nil
	})
	group.Go(func() error {
		defer stopReading()
		stopWatching := context.AfterFunc(x.app.closing, x.rounds.alert)
		defer stopWatching()
		runErr = flow.Protect(run) // stores call their codecs outside units of work too
		return nil
	})
	_ = group.Wait()
	x.alarm.stop()
	x.rounds.stopTimer()
	x.graph.State.Release()
	return cmp.Or(x.rounds.waiters.Wait(), runErr, readErr)
}

func (x *executor) run() error {
	for {
		c, err := x.nextChunk()
		if err == nil {
			err = x.consume(c)
		}
		if err != nil {
			return x.stop(err)
		}
		x.reader.free <- c
	}
}

func (x *executor) nextChunk() (*chunk, error) {
	select {
	case c := <-x.reader.filled:
		return c, nil
	case <-x.rounds.failed:
		return nil, errCommitFailed
	case <-x.app.closing.Done():
	}
	if deadline := x.closingDeadline(); deadline != nil {
		select {
		case c := <-x.reader.filled:
			return c, nil
		case <-deadline:
		}
	}
	x.keepWait()
	return nil, errClosing
}

func (x *executor) consume(c *chunk) error {
	x.chunk, x.row, x.links = c, 0, x.links[:0]
	x.serial++
	x.caughtUp = c.last
	x.readWall()
	if c.cut != x.cut && c.cut != nil {
		if err := x.beginCut(c.cut); err != nil {
			return err
		}
	}
	x.draining = x.draining && c.ahead
	x.usePreviews(c)
	for ; x.row < len(c.rows); x.row++ {
		var err error
		if r := &c.rows[x.row]; r.inRun {
			err = x.takeRun()
		} else {
			err = x.take(r)
		}
		if err != nil {
			return err
		}
	}
	x.chunk = nil
	switch {
	case c.err != nil:
		return inputError{c.err}
	case c.cut.waits:
		return x.endRound(false)
	case c.last:
		return x.endCut()
	}
	x.publish()
	return nil
}

// beginCut takes in the topics and partitions that are new, and the new ends of all.
func (x *executor) beginCut(c *cut) error {
	g, isFirst := x.graph, x.cut == nil
	x.cut = c
	grown := isFirst
	for i, in := range g.inputs {
		grown = grown || len(c.stored[i]) > len(in.places)
		if err := x.updateInput(in, c.topics[i], c.stored[i]); err != nil {
			return err
		}
	}
	if isFirst {
		if err := x.loadTimes(); err != nil {
			return err
		}
	}
	if grown {
		for _, group := range g.groups {
			group.Rebuild(g.Uptime)
			group.SetUptime(g.Uptime)
		}
	}
	x.rewindIfMistaken(x.app.db.Clock().Now().UnixMilli())
	if !isFirst {
		return nil
	}
	if x.chunk != nil { // otherwise it takes no input
		if err := x.fillFirst(); err != nil {
			return err
		}
	}
	return x.settle()
}

// endOf returns the offset up to which a source reads a partition in the present cut.
func (x *executor) endOf(s *source, partition int) int64 {
	end := s.input.places[partition].end
	if r := x.section.replay; r != nil {
		return min(end, r.target.offsets(s.input.topic, partition).of(s.spec.Role))
	}
	return end
}

// endCut does what waits for the application to have caught up, and commits.
func (x *executor) endCut() error {
	g := x.graph
	for _, s := range g.sources {
		for p := range s.input.places {
			if end := x.endOf(s, p); s.input.places[p].next[s.index] < end { // what is left are gaps and copies
				s.moveTo(p, end)
			}
		}
	}
	g.InHand, g.Origin = false, flow.Origin{}
	x.rounds.inCommit = false
	if x.cut.short {
		return x.endRound(false)
	}
	if x.section.replay != nil {
		return x.endPass()
	}
	if err := x.tick(x.uptimeAt(x.cut.timeline, x.cut.now)); err != nil {
		return err
	}
	x.advance(x.app.advanceAsked())
	x.endWaitIfAsked()
	return x.endRound(true)
}
