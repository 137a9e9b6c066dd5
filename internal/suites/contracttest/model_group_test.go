package contracttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

// The model's consumers. Each topic has one group, of the same name.

const modelPollRecords = 3

type modelMember struct {
	*consumer.Consumer[string, string]
	topic *modelTopic
	// Since its latest poll it has lost a partition, or a transaction has failed.
	lost, failed bool
	hand         []heldRecord // what that poll returned
}

type heldRecord struct {
	streambed.Position
	epoch int
}

func (m *machine) join(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	c, err := consumer.New(m.db, topic.stringTopic, &consumer.Options{
		Group: topic.Name, ManualCommit: true, IfTrimmed: streambed.Earliest(),
		MaxPollRecords: modelPollRecords, MaxPollInterval: 1000 * time.Hour,
	})
	expect.OK(t, err)
	m.members = append(m.members, &modelMember{Consumer: c, topic: topic})
	m.rebalance(t, topic)
}

func (m *machine) leave(t *rapid.T) {
	member := pick(t, "member", m.members)
	expect.OK(t, member.Close())
	m.members = slices.DeleteFunc(m.members, func(other *modelMember) bool { return other == member })
	m.rebalance(t, member.topic)
}

// rebalance accepts any assignment that is whole, even and sticky.
func (m *machine) rebalance(t *rapid.T, topic *modelTopic) {
	owners := make([]*modelMember, len(topic.partitions))
	var shares []int
	for _, member := range m.members {
		if member.topic != topic {
			continue
		}
		assigned, err := member.Assigned()
		expect.OK(t, err)
		for _, index := range assigned {
			if owners[index] != nil {
				t.Fatalf("%s/%d has two owners", topic.Name, index)
			}
			owners[index] = member
		}
		shares = append(shares, len(assigned))
		var gains, loses bool
		for index, p := range topic.partitions {
			had := p.owner == member
			has := owners[index] == member
			gains = gains || has && !had
			loses = loses || had && !has
		}
		if gains && loses {
			t.Fatalf("a member of %s traded one partition for another", topic.Name)
		}
	}
	if len(shares) > 0 && (slices.Contains(owners, nil) || slices.Max(shares)-slices.Min(shares) > 1) {
		t.Fatalf("the %d partitions of %s are shared as %v", len(owners), topic.Name, shares)
	}
	for index, p := range topic.partitions {
		p.handTo(owners[index])
	}
}

func (m *machine) poll(t *rapid.T) {
	member := pick(t, "member", m.members)
	for _, p := range member.topic.partitions {
		switch {
		case p.owner != member || !member.failed:
		case p.restarted:
			p.next = p.start
		default:
			p.next = p.committed
		}
		if p.owner == member {
			p.owed = 0
		}
	}
	member.lost = false
	member.failed = false
	member.hand = nil

	// The bubble's clock moves only if the poll blocks.
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	// On a goroutine of its own, or the member would take every failed Update for its own.
	var records []streambed.Record[string, string]
	var poller errgroup.Group
	poller.Go(func() (err error) {
		records, err = member.Poll(ctx)
		return err
	})
	err := poller.Wait()
	waiting := 0
	for index, p := range member.topic.partitions {
		if p.owner == member {
			member.followRestart(t, index, records)
			waiting += len(p.from(p.next))
		}
	}
	if waiting == 0 && errors.Is(err, context.DeadlineExceeded) {
		return
	}
	if err != nil || len(records) == 0 || len(records) > min(waiting, modelPollRecords) {
		t.Fatalf("with %d records waiting, Poll gave %d and %v", waiting, len(records), err)
	}
	for _, r := range records {
		p := member.topic.partitions[r.Partition]
		name := fmt.Sprint(r.Topic, "/", r.Partition)
		if p.owner != member {
			t.Fatalf("%s was polled by a member that does not have it", name)
		}
		rest := p.from(p.next)
		sameRecords(t, "the poll of "+name, []modelRecord{modelRecordOf(r)}, rest[:min(len(rest), 1)])
		p.compareSeq(t, r.Offset, r.Seq)
		p.next = r.Offset + 1
		member.hand = append(member.hand, heldRecord{r.Position, p.epoch})
	}
}

// followRestart lets a poll have gone back to a partition's oldest record, as IfTrimmed
// says, if compaction can have removed a tombstone that the member had yet to read.
func (member *modelMember) followRestart(t *rapid.T, index int, polled []stringRecord) {
	from, err := member.Offset(index)
	expect.OK(t, err)
	if i := slices.IndexFunc(polled, func(r stringRecord) bool { return r.Partition == index }); i >= 0 {
		from = polled[i].Offset
	}
	if p := member.topic.partitions[index]; member.topic.Config.Compact && from < p.next && p.next < p.deleted {
		p.next = p.start
		p.restarted = true
	}
}

func (m *machine) commit(t *rapid.T) {
	member := pick(t, "member", m.members)
	if len(member.hand) > 0 && rapid.Bool().Draw(t, "one record") {
		held := pick(t, "record", member.hand)
		p := member.topic.partitions[held.Partition]
		err := member.Commit(t.Context(), held.Position)
		if held.epoch == p.epoch {
			expect.OK(t, err)
			p.commitTo(held.Offset + 1)
		} else if !errors.Is(err, consumer.ErrNotOwner) {
			t.Fatalf("a former owner's commit returned %v", err)
		}
		return
	}
	if err := member.Commit(t.Context()); !member.lost || !errors.Is(err, consumer.ErrNotOwner) {
		expect.OK(t, err)
	}
	for _, p := range member.topic.partitions {
		if p.owner == member && !member.failed { // or else only given positions are committed
			p.commitTo(p.next)
		}
	}
}

// drawCommitter returns the member whose offset a transaction is to commit, or nil.
func (m *machine) drawCommitter(t *rapid.T) *modelMember {
	busy := slices.DeleteFunc(slices.Clone(m.members), func(member *modelMember) bool { return len(member.hand) == 0 })
	if len(busy) == 0 || !rapid.Bool().Draw(t, "commit an offset") {
		return nil
	}
	return pick(t, "member", busy)
}

// commitIn adds the member's offset to tx. It drops the error, as a careless caller would.
func (member *modelMember) commitIn(t *rapid.T, tx *modelTx) {
	held := pick(t, "record", member.hand)
	p := member.topic.partitions[held.Partition]
	_ = member.CommitIn(tx.Tx, held.Position)
	switch next := held.Offset + 1; {
	case held.epoch != p.epoch:
		tx.refusals = append(tx.refusals, consumer.ErrNotOwner)
		if member.failed { // it may still owe a record of the partition that it lost
			tx.refusals = append(tx.refusals, streambed.ErrInvalid)
		}
	case p.owes() && next > p.owed: // it would skip the record of a failed transaction
		tx.refusals = append(tx.refusals, streambed.ErrInvalid)
	default:
		tx.failures = append(tx.failures, func() { p.owed = next })
	}
	tx.commits = append(tx.commits, func() { p.commitTo(held.Offset + 1) })
	tx.failures = append(tx.failures, func() { member.failed = true })
}

func (m *machine) seekByTime(t *rapid.T) {
	topic := pick(t, "topic", m.topics)
	at := drawTime(t)
	expect.OK(t, m.db.ResetGroup(t.Context(), "probe", topic.Name, streambed.AtTime(at)))
	info, err := m.db.DescribeGroup("probe")
	expect.OK(t, err)
	if len(info.Partitions) != len(topic.partitions) {
		t.Fatalf("the reset group is %+v", info)
	}
	for i, p := range topic.partitions {
		got := info.Partitions[i].Committed
		want := p.first(func(r modelRecord) bool { return r.Millis >= at.UnixMilli() })
		if got != want {
			t.Fatalf("%s/%d: time %d is at offset %d, want %d", topic.Name, i, at.UnixMilli(), got, want)
		}
	}
	expect.OK(t, m.db.DeleteGroup(t.Context(), "probe"))
}

func (m *machine) compareGroup(t *rapid.T, topic *modelTopic) {
	info, err := m.db.DescribeGroup(topic.Name)
	if !errors.Is(err, streambed.ErrNotFound) {
		expect.OK(t, err)
	}
	for i, p := range topic.partitions {
		next := p.first(func(r modelRecord) bool { return r.Offset >= p.committed })
		got := streambed.GroupPartition{Lag: p.end() - next}
		if len(info.Partitions) > 0 {
			got = info.Partitions[i]
		}
		if committed := max(got.Committed, 0); committed < p.committed || committed > next || got.Lag != p.end()-next {
			t.Fatalf("the group is at %+v; want an offset of %d to %d, and a lag of %d", got, p.committed, next, p.end()-next)
		}
	}
}
