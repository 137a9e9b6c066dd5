package work

import (
	"bytes"
	"context"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// Verify checks the ledgers in a snapshot, all of which must be visible. It returns an error for each that is damaged, apart
// from what kept it from finishing. It passes over the spills, since a worker that starts reads nothing of them.
func (ws *Workers) Verify(ctx context.Context, snapshot store.Source) (damage []error, _ error) {
	topics := map[uint64]*topiclog.Topic{}
	for _, t := range ws.log.Topics() {
		topics[t.ID()] = t
	}
	var current audit
	finish := func() {
		if current.topic != nil && !current.passes() && current.topic.Err() == nil {
			damage = append(damage, current.damaged())
		}
	}
	badKeys := 0
	space := keyspace.Work.Key()
	err := store.Walk(ctx, snapshot, space, store.After(space), func(key, value []byte) error {
		id, index, rest, ok := keyspace.SplitPartition(key)
		t := topics[id]
		switch {
		case !ok || len(rest) == 0 || len(rest) <= int(rest[0]):
			badKeys++
			return nil
		case t == nil || index == spillPartition: // the topic may have been deleted since the snapshot
			return nil
		case current.topic == nil || !bytes.HasPrefix(key, current.prefix):
			finish()
			current = audit{ledger: newLedger(snapshot, string(rest[1:1+int(rest[0])]), t, index)}
		}
		current.check(key[len(current.prefix):], value)
		return nil
	})
	if err == nil {
		finish()
	}
	if badKeys > 0 {
		damage = append(damage, errs.New(errs.Corrupt, "%d keys of work groups are damaged; %s", badKeys, store.WayOut))
	}
	return damage, err
}

// An audit checks the keys of one ledger.
type audit struct {
	ledger
	failed             bool
	position, redriven int64
	lastEntry          int64 // the greatest offset that has an entry
	hasEntries         bool
	hasBlocks          bool
}

// check is given the keys in order, without the ledger's prefix.
func (a *audit) check(key, value []byte) {
	ok := false
	switch {
	case len(key) == 1 && key[0] == partPosition:
		a.position, ok = decodeOffset(value)
	case len(key) == 1 && key[0] == partRedriven:
		a.redriven, ok = decodeOffset(value)
	case len(key) > 1 && key[0] == partBlock:
		ok = a.checkBlock(key[1:], value)
	case len(key) > 1 && key[0] == partEntry:
		ok = a.checkEntry(key[1:], value)
	}
	a.failed = a.failed || !ok
}

func (a *audit) checkBlock(key, value []byte) bool {
	start, ok := decodeOffset(key)
	if !ok || start != blockStart(start) || len(value) != len(block{}) {
		return false
	}
	a.hasBlocks = true
	for i := range int64(blockOffsets) {
		if (*block)(value).has(start + i) {
			a.noteEntry(start + i)
		}
	}
	return true
}

func (a *audit) checkEntry(key, value []byte) bool {
	offset, isOffset := decodeOffset(key)
	if _, isRetry := decodeRetry(value); !isOffset || !isRetry {
		return false
	}
	a.noteEntry(offset)
	if !a.hasBlocks {
		return true
	}
	b, err := a.block(blockStart(offset))
	return err == nil && !b.has(offset)
}

func (a *audit) noteEntry(offset int64) {
	a.hasEntries = true
	a.lastEntry = max(a.lastEntry, offset)
}

// passes reports whether all the keys were sound, and their offsets are in order.
func (a *audit) passes() bool {
	bounds, err := a.topic.Bounds(a.index)
	switch {
	case a.failed || err != nil:
		return false
	case a.hasEntries && a.lastEntry >= a.position:
		return false
	case a.redriven != 0 && a.redriven < a.position:
		return false
	}
	return max(a.position, a.redriven) <= bounds.End
}
