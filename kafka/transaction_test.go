package kafka_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// startWithInput serves a database with three records in the topic "in", and the empty topics a and b.
func startWithInput(t *testing.T) (*kafkatest.Network, *streambed.DB) {
	network, db := kafkatest.StartInMemory(t)
	write(t, db, "in", "k=1", "k=2", "k=3")
	createTopics(t, db, "a", "b")
	return network, db
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		network, db := startWithInput(t)
		p := newTransactor(t, network, "x", version2)
		expect.Equal(t, p.epoch, 0)
		p.write("a", "1", "2")
		p.write("b", "3")
		p.move("g", 1)
		expect.Equal(t, settled(t, db, "a", "b"), "")
		expect.Equal(t, p.offsetOf("g", "in", false), "-1")
		expect.Equal(t, p.offsetOf("g", "in", true), "UNSTABLE_OFFSET_COMMIT")
		expect.Equal(t, p.offsetOf("other", "in", true), "-1")
		p.commit()
		expect.Equal(t, settled(t, db, "a", "b"), "a/0:1 a/1:2 b/0:3")
		expect.Equal(t, p.offsetOf("g", "in", true), "1")

		p.write("a", "4")
		write(t, db, "a", "k=plain")
		p.move("g", 2)
		p.abort()
		p.write("a", "5")
		p.commit()
		expect.Equal(t, settled(t, db, "a"), "a/0:1 a/1:2 a/3:plain a/4:5")
		expect.Equal(t, p.offsetOf("g", "in", true), "1")
		expect.OK(t, db.Verify(t.Context()))
	})
}

func TestAClientReadsProcessesAndWrites(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		network, db := startWithInput(t)
		ctx := deadline(t)
		opts := []kgo.Opt{
			kgo.SeedBrokers(network.Addr()), kgo.Dialer(network.DialContext), kgo.TransactionalID("x"), kgo.DefaultProduceTopic("a"),
			kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }),
		}
		if !version2 {
			opts = append(opts, kgo.MaxVersions(kversion.V3_6_0()))
		}
		session, err := kgo.NewGroupTransactSession(opts...)
		expect.OK(t, err)
		defer session.Close()
		for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			expect.OK(t, session.Begin())
			for _, r := range poll(t, session.Client(), 3) {
				expect.OK(t, session.ProduceSync(ctx, &kgo.Record{Value: r.Value}).FirstErr())
			}
			committed, err := session.End(ctx, outcome)
			expect.OK(t, err)
			expect.Equal(t, committed, bool(outcome))
		}
		expect.Equal(t, settled(t, db, "a"), "a/3:1 a/4:2 a/5:3")
		expect.Equal(t, dialNetwork(t, network).offsetOf("g", "in", true), "3")
		_, epoch, err := session.Client().ProducerID(ctx)
		expect.OK(t, err)
		expect.Equal(t, epoch > 0, version2, "whether the epoch rose")
	})
}

func TestANewProducerFencesTheOld(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		network, db := startWithInput(t)
		old := newTransactor(t, network, "x", version2)
		old.write("a", "old")
		old.move("g", 1)
		p := newTransactor(t, network, "x", version2)
		expect.Equal(t, fmt.Sprint(p.producer, p.epoch), fmt.Sprint(old.producer, 1))
		p.write("a", "new")
		wantCode(t, old.produce("a", "zombie"), kerr.InvalidProducerEpoch)
		wantCode(t, old.add("b"), kerr.ProducerFenced)
		wantCode(t, old.sendOffset("g", 2), kerr.InvalidProducerEpoch)
		wantCode(t, old.end(true), kerr.ProducerFenced)
		wantCode(t, old.end(false), kerr.ProducerFenced)
		wantCode(t, old.init(time.Minute), kerr.ProducerFenced)
		p.commit()
		expect.Equal(t, settled(t, db, "a"), "a/1:new")
		expect.Equal(t, p.offsetOf("g", "in", true), "-1")
	})
}

func TestRepeatsGetTheSameAnswer(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		network, db := startWithInput(t)
		p := newTransactor(t, network, "x", version2)
		retry := p.through(network)
		wantCode(t, p.init(time.Hour), nil)
		wantCode(t, retry.init(time.Hour), nil)
		expect.Equal(t, fmt.Sprint(p.epoch, retry.epoch), "1 1")

		p.write("a", "1")
		wantCode(t, retry.produce("a", "1"), nil)
		p.commit()
		wantCode(t, retry.end(false), kerr.InvalidTxnState)
		otherVersion := retry.through(network)
		retry.commit()
		expect.Equal(t, retry.epoch, p.epoch)
		otherVersion.version2 = !version2 // as Flink may be after a restart
		otherVersion.commit()
		expect.Equal(t, settled(t, db, "a"), "a/0:1")
	})
}

func TestALateEndNeverEndsTheNextTransaction(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		for _, commit := range []bool{true, false} {
			network, db := startWithInput(t)
			first := newTransactor(t, network, "x", version2)
			first.write("a", "1")
			p := first.through(network) // The client gives up on its first connection.
			second := first.through(network)
			wantCode(t, p.end(commit), nil)
			p.write("b", "2")
			want := map[bool]*kerr.Error{false: kerr.ConcurrentTransactions, true: kerr.ProducerFenced}[version2]
			wantCode(t, first.end(commit), want)
			wantCode(t, second.end(commit), want)
			expect.Equal(t, settled(t, db, "b"), "")
			p.write("b", "3")
			if !version2 {
				p = second // A client that is still there tries again.
			}
			p.commit()
			expect.Equal(t, settled(t, db, "b"), "b/0:2 b/1:3")
		}
	})
}

func TestALateWriteNeverJoinsTheNextTransaction(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		network, db := startWithInput(t)
		p := newTransactor(t, network, "x", version2)
		p.write("a", "aborted")
		late := p.through(network)
		p.abort()
		wantCode(t, late.produce("a", "late"), map[bool]*kerr.Error{false: kerr.InvalidTxnState, true: kerr.InvalidProducerEpoch}[version2])
		wantCode(t, p.add("a"), nil)
		wantCode(t, late.produce("a", "late"), map[bool]*kerr.Error{false: kerr.NotEnoughReplicas, true: kerr.InvalidProducerEpoch}[version2])
		wantCode(t, late.sendOffset("g", 3), map[bool]*kerr.Error{false: kerr.CoordinatorLoadInProgress, true: kerr.InvalidProducerEpoch}[version2])
		p.write("a", "meant")
		p.commit()
		expect.Equal(t, settled(t, db, "a"), "a/1:meant")
		expect.Equal(t, p.offsetOf("g", "in", true), "-1")
	})
}

func TestALateWriteMayComeOnAConnectionThatIsLateItself(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", false)
	p.write("a", "aborted")
	late := p.through(network)
	p.abort()
	p.write("a", "meant")
	late.wire = dialNetwork(t, network) // It does not greet, so nothing shows when it was sent.
	wantCode(t, late.produce("a", "late"), kerr.NotEnoughReplicas)
	p.commit()
	expect.Equal(t, settled(t, db, "a"), "a/1:meant")
}

func TestALateAddVouchesForNoWriteBehindIt(t *testing.T) {
	network, db := startWithInput(t)
	first := newTransactor(t, network, "x", false)
	first.write("a", "aborted")
	p := first.through(network) // The client gives up on its first connection, with an add and a write under way.
	p.abort()
	wantCode(t, p.add("a"), nil)
	wantCode(t, first.add("b"), nil)
	wantCode(t, first.produce("a", "late"), kerr.NotEnoughReplicas)
	p.write("a", "meant")
	p.commit()
	expect.Equal(t, settled(t, db, "a"), "a/1:meant")
}

func TestALateOffsetNeverMovesAGroupBack(t *testing.T) {
	network, _ := startWithInput(t)
	p := newTransactor(t, network, "x", false)
	late := p.through(network)
	forOffsets := p.through(network)
	p.move("g", 1)
	p.commit()
	wantCode(t, p.add("a"), nil)
	wantCode(t, forOffsets.sendOffset("g", 2), nil)
	wantCode(t, late.sendOffset("g", 1), kerr.CoordinatorLoadInProgress)
	p.commit()
	expect.Equal(t, p.offsetOf("g", "in", true), "2")
}

func TestTheLaterOfAPlainAndATransactionalOffsetCounts(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", true)
	commitPlainly := func(offset int64) {
		resp := ask[*kmsg.OffsetCommitResponse](p.wire, &kmsg.OffsetCommitRequest{
			Version: 8, Group: "g", Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "in", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}}},
		})
		wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, nil)
	}
	p.move("g", 1)
	commitPlainly(2)
	expect.OK(t, db.Verify(t.Context()))
	p.commit()
	expect.Equal(t, p.offsetOf("g", "in", true), "2")

	p.move("g", 0)
	commitPlainly(2)
	p.move("g", 1)
	p.commit()
	expect.Equal(t, p.offsetOf("g", "in", true), "1")
}

func TestATransactionTimesOut(t *testing.T) {
	eachVersion(t, func(t *testing.T, version2 bool) {
		synctest.Test(t, func(t *testing.T) {
			network, db := startWithInput(t)
			p := newTransactor(t, network, "x", version2)
			wantCode(t, p.init(time.Minute), nil)
			p.write("a", "open")
			write(t, db, "a", "k=plain")
			time.Sleep(time.Minute - time.Second)
			p.move("g", 1)
			expect.Equal(t, settled(t, db, "a"), "")
			time.Sleep(time.Second)
			synctest.Wait()
			expect.Equal(t, settled(t, db, "a"), "a/1:plain")
			expect.Equal(t, p.offsetOf("g", "in", true), "-1")
			wantCode(t, p.produce("a", "too late"), kerr.InvalidProducerEpoch)
			wantCode(t, p.end(true), kerr.ProducerFenced)
			wantCode(t, p.init(time.Minute), nil)
			p.write("a", "next")
			p.commit()
			expect.Equal(t, settled(t, db, "a"), "a/1:plain a/2:next")
		})
	})
}

func TestAnOpenTransactionOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		db := testdb.On(t, disk)
		write(t, db, "in", "k=1")
		createTopics(t, db, "a", "b")
		network := kafkatest.ServeInMemory(t, db, nil)
		p := newTransactor(t, network, "x", false)
		p.write("a", "1")
		p.move("g", 1)
		newTransactor(t, network, "abandoned", true).write("b", "2")
		write(t, db, "b", "k=plain")
		expect.OK(t, db.Close())

		time.Sleep(59 * time.Minute)
		db = testdb.On(t, disk)
		p = p.through(kafkatest.ServeInMemory(t, db, nil))
		expect.Equal(t, p.offsetOf("g", "in", true), "UNSTABLE_OFFSET_COMMIT")
		wantCode(t, p.produce("a", "3"), nil)
		p.commit()
		expect.Equal(t, p.offsetOf("g", "in", true), "1")
		expect.OK(t, db.Close())

		db = testdb.On(t, disk) // with no listener
		expect.Equal(t, settled(t, db, "b"), "")
		time.Sleep(time.Minute)
		synctest.Wait()
		expect.Equal(t, settled(t, db, "a", "b"), "a/0:1 b/1:plain a/1:3")
		expect.OK(t, db.Verify(t.Context()))
	})
}

func TestRequestsOutsideATransactionAreRefused(t *testing.T) {
	network, db := startWithInput(t)
	expect.OK(t, db.CreateTopic(t.Context(), "indexed", streambed.TopicConfig{IndexKeys: true}))
	p := newTransactor(t, network, "x", false)
	wantCode(t, p.init(0), kerr.InvalidTransactionTimeout)
	wantCode(t, p.init(7*time.Hour), kerr.InvalidTransactionTimeout)
	wantCode(t, p.end(true), kerr.InvalidTxnState)
	wantCode(t, p.end(false), kerr.InvalidTxnState)
	wantCode(t, p.sendOffset("g", 1), kerr.InvalidTxnState)
	wantCode(t, p.add("missing"), kerr.UnknownTopicOrPartition)
	wantCode(t, p.add("indexed"), nil)
	wantCode(t, p.produce("indexed", "1"), kerr.InvalidRecord)
	wantCode(t, p.produce("a", "1"), kerr.InvalidTxnState)
	wantCode(t, p.sendOffset("", 1), kerr.InvalidGroupID)
	p.producer++
	wantCode(t, p.end(true), kerr.InvalidProducerIDMapping)
	p.id = ""
	wantCode(t, p.init(time.Minute), kerr.InvalidRequest)

	p = newTransactor(t, network, "y", true)
	wantCode(t, p.end(true), kerr.InvalidTxnState)
	p.abort()
	p.sequences["a"] = 5 // The batch before it was refused.
	wantCode(t, p.produce("a", "1"), kerr.OutOfOrderSequenceNumber)
}

func TestAGroupInATransactionIsLeftToKafkaClients(t *testing.T) {
	network, db := startWithInput(t)
	ctx := t.Context()
	p := newTransactor(t, network, "x", true)
	wantCode(t, p.wire.commitIn("g", "in", 1), nil)
	p.move("g", 2)
	_, err := consumer.New(db, textTopic("in"), &consumer.Options{Group: "g"})
	expect.ErrorText(t, err, "open Kafka transaction")
	expect.Error(t, db.ResetGroup(ctx, "g", "in", streambed.Earliest()), streambed.ErrInUse)
	deleted := ask[*kmsg.DeleteGroupsResponse](p.wire, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}})
	wantCode(t, deleted.Groups[0].ErrorCode, kerr.NonEmptyGroup)
	p.commit()

	c, err := consumer.New(db, textTopic("in"), &consumer.Options{Group: "g"})
	expect.OK(t, err)
	defer c.Close()
	wantCode(t, p.sendOffset("g", 3), kerr.UnknownMemberID)
	records, err := c.Poll(ctx)
	expect.OK(t, err)
	expect.Equal(t, records[0].Value, "3")
}

func TestATransactionOutlastsItsTopics(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", true)
	p.write("a", "1")
	p.write("b", "2")
	p.move("g", 3)
	for _, name := range []string{"a", "in"} {
		expect.OK(t, db.DeleteTopic(t.Context(), name))
		createTopics(t, db, name)
	}
	p.commit()
	expect.Equal(t, settled(t, db), "b/0:2")
	expect.Equal(t, p.offsetOf("g", "in", true), "-1")
	expect.OK(t, db.Verify(t.Context()))
}

func (w wire) commitIn(group, topic string, offset int64) int16 {
	return ask[*kmsg.OffsetCommitResponse](w, &kmsg.OffsetCommitRequest{
		Version: 2, Group: group, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func TestAGroupHasNoLagBehindAbortedRecords(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", true)
	wantCode(t, p.commitIn("done", "in", 3), nil)
	wantCode(t, p.commitIn("behind", "in", 2), nil)
	p.write("in", "4", "5")
	expect.Equal(t, p.offsetOf("done", "in", true), "3")
	p.abort()
	expect.Equal(t, p.offsetOf("done", "in", true), "5")
	expect.Equal(t, p.offsetOf("behind", "in", true), "2")
	expect.OK(t, db.Trim(t.Context(), "in", streambed.Position{Offset: 5}))
	expect.Equal(t, p.offsetOf("behind", "in", true), "2", "the offset of a group that has lost a record")
}

// A client that was sent to an offset before the start would go to the end by default, and skip what is left.
func TestAGroupResumesPastATrimmedGap(t *testing.T) {
	network, db := startWithInput(t)
	p := newTransactor(t, network, "x", true)
	p.move("g", 3)
	p.commit()
	p.write("in", "aborted")
	p.abort()
	write(t, db, "in", "k=4")
	expect.OK(t, db.Trim(t.Context(), "in", streambed.Position{Offset: 4}))
	expect.Equal(t, p.offsetOf("g", "in", true), "4")
}

func TestAnOffsetPastTheEndMakesTheProgramSkipNothing(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	write(t, db, "in", "k=1")
	wantCode(t, dialNetwork(t, kafkatest.ServeInMemory(t, db, nil)).commitIn("g", "in", 10), nil)
	expect.OK(t, db.Close())

	db = testdb.On(t, disk)
	write(t, db, "in", "k=2")
	expect.Equal(t, dialNetwork(t, kafkatest.ServeInMemory(t, db, nil)).offsetOf("g", "in", false), "10")
	c, err := consumer.New(db, textTopic("in"), &consumer.Options{Group: "g"})
	expect.OK(t, err)
	defer c.Close()
	records, err := c.Poll(t.Context())
	expect.OK(t, err)
	expect.Equal(t, records[0].Value, "2")
}
