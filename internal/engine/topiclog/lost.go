package topiclog

import (
	"encoding/binary"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// This file has what tells a reader that goes on from a Seq that later records are gone.

func (p *partitionLog) noteLost(lost log.Seq) {
	if !lost.IsZero() {
		p.lost.Store(&lost)
	}
}

// checkLost returns an error if the partition has lost a record after a Seq. Call it after
// the read.
func (p *partitionLog) checkLost(after log.Seq) error {
	if lost := p.lost.Load(); lost != nil && lost.Compare(after) > 0 {
		return missedAfter(after, p.String()+": retention, a trim, a tombstone's expiry or damage has removed")
	}
	return nil
}

func missedAfter(after log.Seq, cause string) error {
	return errs.New(errs.Trimmed, "%s records after the Seq %s; discard what was read and start again from the zero Seq, "+
		"or go on with the loop to take what is left", cause, after)
}

// A deletedTopic is what is stored under the name of a topic that was deleted with records.
type deletedTopic struct {
	commit uint64  // that deleted it
	newest log.Seq // of its last record
}

func deletedTopicKey(name string) []byte { return append(keyspace.Meta.Key(), "deleted "+name...) }

func (d deletedTopic) encode() []byte {
	return appendSeq(binary.AppendUvarint(nil, d.commit), d.newest)
}

// check returns an error if the topic had a record after a Seq.
func (d *deletedTopic) check(name string, after log.Seq) error {
	if d.newest.Compare(after) <= 0 {
		return nil
	}
	return missedAfter(after, "topic "+name+" was deleted with")
}

// checkDeleted returns an error if a topic that was deleted after commit since had a record
// after a Seq. An empty name stands for every topic.
func (l *Log) checkDeleted(name string, since uint64, after log.Seq) error {
	lower := deletedTopicKey(name)
	upper := append(deletedTopicKey(name), 0)
	if name == "" {
		upper = store.After(lower)
	}
	return store.Scan(l.store, lower, upper, func(key, value []byte) error {
		name := string(key[len(deletedTopicKey("")):])
		in := varints{rest: value}
		d := deletedTopic{commit: in.unsigned(), newest: in.seq()}
		switch {
		case in.failed:
			return errs.New(errs.Corrupt, "the note that topic %s was deleted is damaged; %s", name, store.WayOut)
		case d.commit > since:
			return d.check(name, after)
		}
		return nil
	})
}

// newestSeq returns the Seq of the last record that the topic has had, or zero. It runs under
// the commit lock.
func (t *Topic) newestSeq(w *store.Writer) (newest log.Seq) {
	for _, p := range t.accepted.partitions {
		newest = laterSeq(newest, laterSeq(p.accepted.newest, p.accepted.lost))
		if p.accepted.newest.IsZero() && p.accepted.Bytes > 0 {
			newest = laterSeq(newest, p.readNewestSeq(beforeCommit(w.Number)))
		}
	}
	return newest
}

// readNewestSeq finds it in a partition that only format 1 has written. If the last batch
// cannot be read it returns the fallback, for damage must not keep a topic from being deleted.
func (p *partitionLog) readNewestSeq(fallback log.Seq) log.Seq {
	if e, ok := p.lastEnvelope(); ok {
		return e.lastRun().seq
	}
	return fallback
}

// lastEnvelope returns that of the last batch, if there is one that can be read. It runs under the
// commit lock.
func (p *partitionLog) lastEnvelope() (e envelope, ok bool) {
	it, err := p.topic.log.store.Iter(p.batchKey(0), p.batchKey(p.accepted.End))
	if err != nil {
		return e, false
	}
	defer func() { _ = it.Close() }()
	if !it.Last() {
		return e, false
	}
	_, err = p.unwrap(it.Key(), it.Value(), &e)
	return e, err == nil
}
