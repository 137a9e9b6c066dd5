package transaction

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// loadOpen reads the open transactions whose keys have a prefix.
func loadOpen(src store.Source, prefix []byte) (open []*transaction, _ error) {
	var latest *transaction
	err := store.ScanPrefix(src, prefix, func(key, value []byte) (err error) {
		if len(key) < openKeyLen {
			return damaged(key)
		}
		number := binary.BigEndian.Uint64(key[prefixLen:])
		if len(key) == openKeyLen {
			latest, err = loadTransaction(src, number, string(value))
			open = append(open, latest)
			return err
		}
		if latest == nil || latest.number() != number || latest.aborted || !latest.loadEntry(key[openKeyLen:], value) {
			return damaged(key)
		}
		return nil
	})
	return open, err
}

func damaged(key []byte) error {
	return errs.New(errs.Corrupt, "key %.100x of an open Kafka transaction is damaged", key)
}

// loadTransaction returns a transaction without its entries. It was aborted unless its id still has it.
func loadTransaction(src store.Source, number uint64, id string) (*transaction, error) {
	s, _, err := loadStatus(src, id)
	if s.State == Ongoing && s.Began.Commit == number {
		return newTransaction(id, s), err
	}
	t := newTransaction(id, status{Producer: NoProducer, Began: moment{Commit: number}})
	t.aborted = true
	return t, err
}

func (t *transaction) loadEntry(rest, value []byte) bool {
	e, ok := decodeEntry(rest)
	if !ok {
		return false
	}
	if e.group == "" {
		t.partitions[e] = struct{}{}
		return true
	}
	t.offsets[e], ok = decodeOffset(value)
	return ok && group.ValidateName(e.group) == nil
}

// Verify returns the damage that it finds among the ids and open transactions of a snapshot.
func Verify(ctx context.Context, src store.Source) (damage []error, _ error) {
	open, err := loadOpen(src, openPrefix())
	if errors.Is(err, errs.Corrupt) {
		return []error{err}, nil
	} else if err != nil {
		return nil, err
	}
	ongoing := map[string]bool{}
	for _, t := range open {
		ongoing[t.id] = ongoing[t.id] || !t.aborted
	}
	const enough = 100
	err = store.ScanPrefix(src, statusPrefix(), func(key, value []byte) error {
		id := string(key[prefixLen:])
		s, err := decodeStatus(id, value)
		if err == nil && s.State == Ongoing && !ongoing[id] {
			err = errs.New(errs.Corrupt, "the open transaction of transactional id %.300q is missing", id)
		}
		if err != nil {
			damage = append(damage, err)
		}
		if len(damage) == enough {
			return store.Stop
		}
		return ctx.Err()
	})
	return damage, err
}

// Salvage returns what a salvaged database keeps under one of the coordinator's keys, or nil. It has
// no open transaction's records, so such a transaction is aborted there, and its producer is fenced.
func Salvage(key, value []byte) []byte {
	if len(key) < prefixLen || string(key[:prefixLen]) != string(statusPrefix()) {
		return nil
	}
	s, err := decodeStatus("", value)
	if err != nil {
		return nil
	}
	if s.State == Ongoing {
		s.State = Aborted
		s.raiseEpoch(s.Producer)
	}
	return s.encode()
}
