package topiclog

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Verify decodes every record in a snapshot of s, and checks each partition's
// bounds and each topic's index against its records. It returns what is damaged,
// at most one error for each partition or index, apart from what kept it from
// finishing.
func Verify(ctx context.Context, s *store.Store, snapshot store.Source) (damage []error, _ error) {
	note := func(err error) error {
		if errors.Is(err, errs.Corrupt) {
			damage = append(damage, err)
			err = nil
		}
		return err
	}
	l, err := load(s, snapshot)
	if err != nil {
		err = note(err)
		return damage, err
	}
	for _, t := range l.Topics() {
		index := entrySet{seed: maphash.MakeSeed()}
		intact := true
		for _, p := range t.accepted.partitions {
			err := p.verify(ctx, snapshot, &index)
			intact = intact && err == nil
			if note(err) != nil {
				return damage, err
			}
		}
		if intact {
			if err := note(t.verifyIndex(ctx, snapshot, index)); err != nil {
				return damage, err
			}
		}
	}
	return damage, nil
}

// An entrySet compares two sets of index entries that come in different orders.
type entrySet struct {
	seed       maphash.Seed
	count, sum uint64
}

func (s *entrySet) add(key []byte) {
	s.count++
	s.sum += maphash.Bytes(s.seed, key)
}

func (t *Topic) verifyIndex(ctx context.Context, src store.Source, want entrySet) error {
	have := entrySet{seed: want.seed}
	prefix := keyspace.KeyIndex.Topic(t.id)
	err := store.Walk(ctx, src, prefix, store.After(prefix), func(key, value []byte) error {
		if !IsTrimMark(key, value) {
			have.add(key)
		}
		return nil
	})
	if err == nil && have != want {
		return errs.New(errs.Corrupt, "topic %s: its index, with %d entries, does not match its %d indexed records",
			t.name, have.count, want.count)
	}
	return err
}

func (p *partitionLog) verify(ctx context.Context, src store.Source, index *entrySet) error {
	var (
		e       envelope
		records batch.Reader
		size    int64
	)
	for _, h := range p.accepted.holds {
		if err := p.topic.log.transactions[h.transaction].shares[p].verify(src); err != nil {
			return err
		}
	}
	next := int64(0)
	maxTime := int64(math.MinInt64)
	var newest log.Seq
	err := store.Walk(ctx, src, p.batchKey(0), p.batchKey(math.MaxInt64), func(key, value []byte) error {
		b, err := p.unwrap(key, value, &e)
		if err != nil {
			return err
		}
		switch {
		case b.BaseOffset() < next:
			err = errors.New("it is out of order")
		case b.LastOffset() < p.accepted.Start || b.LastOffset() >= p.accepted.End:
			err = fmt.Errorf("the partition runs from %d to %d", p.accepted.Start, p.accepted.End)
		case e.maxTime < max(maxTime, b.MaxTime()) || e.maxTime > p.accepted.maxTime:
			err = errors.New("its place in the index by time is wrong")
		default:
			newest, err = p.verifyRecords(&records, &e, b, newest, index)
		}
		if err != nil {
			return p.damaged(b.LastOffset(), err)
		}
		next = b.LastOffset() + 1
		maxTime = e.maxTime
		size += int64(len(value))
		return nil
	})
	if err == nil && size != p.accepted.Bytes {
		return errs.New(errs.Corrupt, "%s has %d bytes of batches, where it should have %d", p, size, p.accepted.Bytes)
	}
	if claimed := p.accepted.newest; err == nil && !claimed.IsZero() && claimed.Compare(newest) < 0 {
		return errs.New(errs.Corrupt, "%s has a record at the Seq %s, past its newest, %s", p, newest, claimed)
	}
	if errors.Is(err, errs.Corrupt) {
		return fmt.Errorf("%w (%s is sound before offset %d)", err, p, next)
	}
	return err
}

// verifyRecords checks a batch whose records must come after a Seq, and returns the last one's.
func (p *partitionLog) verifyRecords(records *batch.Reader, e *envelope, b batch.Batch, after log.Seq, index *entrySet) (log.Seq, error) {
	_ = records.Reset(b) // Err reports it
	runs := e.runReader()
	for r := new(log.Record); records.Next(&r.Entry); after = r.Seq {
		runs.complete(r)
		if r.Time > b.MaxTime() {
			return after, errors.New("a record is stamped later than the batch says")
		}
		if r.Seq.Compare(after) <= 0 || r.Seq.Compare(e.lastRun().seq) > 0 {
			return after, errors.New("a record's Seq is out of order")
		}
		if p.topic.accepted.Config.IndexKeys && r.Key != nil && r.Offset >= p.accepted.Start {
			index.add(p.topic.indexKey(hashKey(r.Key), r.Offset))
		}
	}
	return after, records.Err()
}
