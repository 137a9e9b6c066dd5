//go:build linux

package exactlyonce

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A fault harms a running trial, and starts again what it has killed.
type fault func(*trial)

func killServer(tr *trial) {
	tr.pause(100 * time.Millisecond)
	tr.restartServer()
}

func killWorker(tr *trial) {
	tr.pause(100 * time.Millisecond)
	tr.restartWorker(tr.pick())
}

// killBoth kills the server while the application recovers from the loss of a worker.
func killBoth(tr *trial) {
	killWorker(tr)
	tr.pause(2 * time.Second)
	tr.restartServer()
}

// killWorkerInTransaction leaves a transaction for the worker's successor to abort.
func killWorkerInTransaction(tr *trial) {
	w := tr.pick()
	held := tr.hold(w)
	tr.restartWorker(w)
	tr.wantAborted(held)
}

// killServerInTransaction has a worker end a transaction that it began before the restart.
func killServerInTransaction(tr *trial) {
	w := tr.pick()
	tr.hold(w)
	tr.restartServer()
	tr.tell(w, goOn)
}

// zombieReplaced wakes a worker whose transactional id has gone to another.
func zombieReplaced(tr *trial) {
	w := tr.pick()
	tr.zombie(w, w.id)
}

// zombieEvicted wakes a worker whose partitions have gone to others. Unless its transaction
// has timed out, only the group can tell that it must not commit.
func zombieEvicted(tr *trial) { tr.zombie(tr.pick(), tr.newID()) }

// freezeWithOffsetsPending has a worker commit after a restart of the server has given its
// partitions to another. That is allowed, so the other must wait for the offsets.
func freezeWithOffsetsPending(tr *trial) {
	frozen, other := &tr.workers[0], &tr.workers[1]
	tr.hold(frozen)
	tr.tell(frozen, sendOffsets)
	frozen.Await(tr, holding)
	frozen.Signal(syscall.SIGSTOP)
	before := strings.Count(other.Output(), hasAll)
	tr.restartServer()
	tr.until("the other worker has all partitions", func() bool { return strings.Count(other.Output(), hasAll) > before })
	time.Sleep(time.Second) // a chance to read too early, of which a worker that waits gives no sign
	tr.tell(frozen, goOn)
	frozen.Signal(syscall.SIGCONT)
}

// killBothAfterPreCommit is for Flink, which holds a transaction that its checkpoint counts
// on. The restored job does not write those records again, so it must be able to commit them.
func killBothAfterPreCommit(tr *trial) {
	w := tr.pick()
	held := tr.hold(w)
	w.Kill()
	tr.restartServer()
	if _, ok := tr.committed.copyOf(held.value); ok {
		tr.Fatalf("%v was not pending", held)
	}
	tr.restartWorker(w)
	expect.Equal(tr, tr.awaitCopy(tr.committed, held.value), held, "the committed copy")
}

// zombie freezes a worker in a transaction, and wakes it when its work has been done again.
func (tr *trial) zombie(w *worker, successor string) {
	tr.Helper()
	tr.zombies++
	held := tr.hold(w)
	zombie := *w
	zombie.Signal(syscall.SIGSTOP)
	*w = tr.startWorker(successor)
	tr.until("another worker has copied record "+held.value, func() bool {
		latest, _ := tr.uncommitted.copyOf(held.value)
		return latest != held
	})
	if successor == zombie.id {
		tr.wantAborted(held) // by the successor's start, which the takeover may have outrun
	}
	tr.tell(&zombie, commitAndExit)
	zombie.Signal(syscall.SIGCONT)
	zombie.Await(tr, refused)
	tr.Logf("the zombie was refused%s", zombie.Await(tr, "\n"))
	zombie.Kill()
	tr.wantAborted(held)
}

// pause chooses the moment of a fault. It waits for nothing.
func (tr *trial) pause(atMost time.Duration) {
	time.Sleep(time.Duration(tr.random.Int64N(int64(atMost))))
}

func (tr *trial) pick() *worker { return &tr.workers[tr.random.IntN(len(tr.workers))] }

func (tr *trial) restartServer() {
	tr.Helper()
	tr.serverKills++
	tr.server.process.Kill()
	tr.pause(300 * time.Millisecond)
	tr.server.start()
}

func (tr *trial) restartWorker(w *worker) {
	tr.workerKills++
	w.Kill()
	*w = tr.startWorker(w.id)
}

func (tr *trial) tell(w *worker, line any) {
	tr.Helper()
	_, err := fmt.Fprintln(w.Input, line)
	expect.OK(tr, err)
}

// hold returns a record that the server has stored, and that the worker has yet to commit.
func (tr *trial) hold(w *worker) record {
	tr.Helper()
	tr.tell(w, tr.feeder.count())
	w.Await(tr, holding)
	return tr.awaitCopy(tr.uncommitted, strings.TrimSpace(w.Await(tr, "\n")))
}

func (tr *trial) awaitCopy(r *reader, value string) (found record) {
	tr.Helper()
	tr.until("a reader gets the copy of record "+value, func() (ok bool) {
		found, ok = r.copyOf(value)
		return ok
	})
	return found
}

func (tr *trial) wantAborted(held record) {
	tr.Helper()
	if tr.awaitCopy(tr.committed, held.value) == held {
		tr.Fatalf("%v was committed", held)
	}
}
