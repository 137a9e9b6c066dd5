package work

import (
	"cmp"
	"context"
	"hash/maphash"
	"time"

	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

const (
	// maxUnsynced is how many of the dispatcher's commits may wait for the disk.
	maxUnsynced = 8
	// advanceAfter is how long a busy worker's offsets may lag. It only saves commits, so it is measured
	// in real time, and a test with a manual clock need not advance that.
	advanceAfter = 50 * time.Millisecond
	// longestSleep keeps a distant time from overflowing a timer.
	longestSleep = 365 * 24 * time.Hour
)

// A dispatcher decides which records the pool handles next. One goroutine owns all of its state.
//
// It works in steps, each of which makes at most one commit. It does not wait for that to reach the
// disk: the commits of the pool come later, so none of them is durable without it.
type dispatcher struct {
	*worker
	seed maphash.Seed

	cursor   log.Cursor[*partition]
	reading  bool // the cursor may have records
	needsCut bool // there may be records that the cursor does not have
	sweep    sweep

	queues    map[int64]*queue // those in memory, by hash
	runnable  []*queue
	heldTasks int
	heldBytes int
	spill     spill
	finder    finder // of the spill's records

	// seenRemovals is the worker's count at the latest rebuild, and kept is what the pool had then.
	seenRemovals uint64
	kept         map[place]bool

	inPool   int     // how many tasks have been chosen and have not come back
	returned []*task // by the pool, since the last step

	batch    batch
	unsynced int
	synced   chan error

	behind     map[*partition]bool // their oldest entries may have gone
	advanceDue bool
	debounce   <-chan time.Time
}

func newDispatcher(w *worker) *dispatcher {
	d := &dispatcher{
		worker: w,
		seed:   maphash.MakeSeed(),
		queues: map[int64]*queue{},
		batch:  batch{moved: map[*partition]bool{}, spilled: map[string][]byte{}},
		synced: make(chan error, maxUnsynced),
		behind: map[*partition]bool{},
	}
	d.spill = spill{store: w.store, batch: &d.batch, prefix: spillPrefix(w.source.topic.ID(), w.Group)}
	return d
}

// open removes the spill that a crash has left, loads the partitions, and gives the group an offset in each.
func (d *dispatcher) open() error {
	err := store.ScanPrefix(d.store, d.spill.prefix, func(_, _ []byte) error {
		d.spill.used = true
		return store.Stop
	})
	if err != nil {
		return err
	}
	if err := d.rebuild(); err != nil {
		return err
	}
	if err := d.cut(); err != nil {
		return err
	}
	if err := d.advance(); err != nil {
		return err
	}
	if err := d.submit(); err != nil {
		return err
	}
	return d.awaitSyncs()
}

// run returns nil when ctx ends.
func (d *dispatcher) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := d.step(); err != nil {
			return err
		}
		if err := d.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *dispatcher) step() error {
	if err := d.source.topic.Err(); err != nil {
		return err
	}
	if d.removals.Load() != d.seenRemovals || d.lostLetters() {
		if err := d.rebuild(); err != nil {
			return err
		}
	}
	now := d.clock.Now().UnixMicro()
	due, err := d.spill.takeDue(now, d.roomForDue())
	if err != nil {
		return err
	}
	for _, q := range due {
		d.admit(q)
	}
	d.settle()
	if d.advanceDue || d.isIdle() {
		d.advanceDue = false
		if err := d.advance(); err != nil {
			return err
		}
	}
	if d.canTake() {
		if err := d.take(); err != nil {
			return err
		}
	}
	chosen, err := d.choose(now)
	if err != nil {
		return err
	}
	if err := d.submit(); err != nil {
		return err
	}
	for _, t := range chosen {
		d.toPool <- t
	}
	return nil
}

func (d *dispatcher) isIdle() bool { return len(d.queues) == 0 && !d.reading }

// roomForDue returns how many parked queues may come back into memory now.
func (d *dispatcher) roomForDue() int {
	return min(max(4*d.Concurrency+2*intakeRecords-len(d.queues), 0), intakeRecords)
}

// settle deals with the tasks that the pool has returned.
func (d *dispatcher) settle() {
	for _, t := range d.returned {
		q := t.queue
		d.inPool--
		q.inPool = false
		q.flowing = t.done
		switch {
		case t.done:
			d.behind[t.partition] = true
			d.release(q.tasks[:1])
			q.tasks = q.tasks[1:]
			d.requeue(q)
		case t.removals != d.seenRemovals:
			d.park(q, atOnce) // to see whether the record is still there
		default:
			d.park(q, t.due)
		}
	}
	clear(d.returned)
	d.returned = d.returned[:0]
}

func (d *dispatcher) canChoose() bool {
	// A second task for each goroutine spares it the wait for a step, as far as memory allows.
	hasRoom := d.inPool < d.Concurrency || d.inPool < cap(d.toPool) && d.heldBytes < maxHeldBytes
	return len(d.runnable) > 0 && hasRoom
}

// choose returns the tasks to hand to the pool once the batch is committed.
func (d *dispatcher) choose(now int64) (chosen []*task, _ error) {
	for d.canChoose() {
		q := d.runnable[0]
		d.runnable[0] = nil
		d.runnable = d.runnable[1:]
		if len(q.tasks) == 0 {
			if err := d.load(q); err != nil {
				return nil, err
			}
		}
		switch {
		case len(q.tasks) == 0:
			d.requeue(q)
		case q.tasks[0].due > now:
			d.park(q, q.tasks[0].due)
		default:
			q.inPool = true
			d.inPool++
			chosen = append(chosen, q.tasks[0])
		}
		if d.batch.isFull() {
			break
		}
	}
	return chosen, nil
}

// submit has the store accept the batch.
func (d *dispatcher) submit() error {
	if d.batch.isEmpty() {
		return nil
	}
	if d.unsynced == maxUnsynced {
		d.unsynced--
		if err := <-d.synced; err != nil {
			return err
		}
	}
	blocks, err := d.batch.changedBlocks()
	if err != nil {
		return err
	}
	tallies := d.batch.tallies()
	commit, err := d.store.Submit(context.Background(), d.groups.Commit(d.Group, d.batch.offsets), store.Funcs{
		OnCheck: func(*store.Writer) error { return d.source.topic.Err() },
		OnApply: func(w *store.Writer) { d.batch.apply(w, blocks, d.spill.prefix) },
		OnPublish: func() {
			for p, change := range tallies {
				p.tally.add(*change)
			}
		},
	})
	if err != nil {
		return err
	}
	for p := range d.batch.moved {
		d.behind[p] = true
	}
	d.batch.reset()
	d.unsynced++
	go func() { d.synced <- commit.Wait() }()
	return nil
}

// wait returns when there may be something to do, with all that the pool has returned by then.
func (d *dispatcher) wait(ctx context.Context) (err error) {
	alarm, stop := d.setAlarm()
	defer stop()
	if len(d.behind) > 0 && d.debounce == nil {
		d.debounce = time.After(advanceAfter)
	}
	select {
	case t := <-d.fromPool:
		d.returned = append(d.returned, t)
	case <-d.changed:
		d.needsCut = true
	case err = <-d.synced:
		d.unsynced--
	case <-d.debounce:
		d.debounce = nil
		d.advanceDue = true
	case <-alarm:
	case <-ctx.Done():
	}
	for range len(d.fromPool) {
		d.returned = append(d.returned, <-d.fromPool)
	}
	return err
}

// setAlarm returns a signal that is notified when the dispatcher has something to do by itself.
func (d *dispatcher) setAlarm() (alarm wake.Signal, stop func()) {
	busy := d.canTake() || d.canChoose() || d.isIdle() && len(d.behind) > 0
	if !busy && (d.spill.nextDue() == never || d.roomForDue() == 0) {
		return nil, func() {}
	}
	alarm = wake.New()
	due := time.UnixMicro(d.spill.nextDue())
	now := d.clock.Now()
	if busy || !due.After(now) {
		alarm.Notify()
		return alarm, func() {}
	}
	stopFirst := d.clock.AfterFunc(min(due.Sub(now), longestSleep), alarm.Notify)
	// A manual clock may jump after it is read and before the timer is set, which makes that late.
	later := d.clock.Now()
	if later.Equal(now) {
		return alarm, stopFirst
	}
	stopSecond := d.clock.AfterFunc(min(due.Sub(later), longestSleep), alarm.Notify)
	return alarm, func() {
		stopFirst()
		stopSecond()
	}
}

// close stores the group's offsets, and removes the spill. The pool must have ended.
func (d *dispatcher) close() error {
	for _, p := range d.source.partitions {
		d.behind[p] = true
	}
	if err := d.advance(); err != nil {
		return err
	}
	d.spill.clear()
	return d.submit()
}

// awaitSyncs returns once all of the dispatcher's commits are visible.
func (d *dispatcher) awaitSyncs() (err error) {
	for ; d.unsynced > 0; d.unsynced-- {
		err = cmp.Or(err, <-d.synced)
	}
	return err
}
