package kafka_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/kafkatest"
)

func TestAGroupPassesBetweenClientsAndTheProgram(t *testing.T) {
	addr, db := kafkatest.Start(t)
	ctx := deadline(t)
	write(t, db, "t", "a=1", "b=2", "c=3")
	inGroup := []kgo.Opt{kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ClientID("remote")}
	remote := newClient(t, addr, inGroup...)
	expect.OK(t, remote.CommitRecords(ctx, poll(t, remote, 1)...))

	info, err := db.DescribeGroup("g")
	expect.OK(t, err)
	if p := info.Partitions[0]; info.Held || !strings.HasPrefix(p.Member, "remote-") || p.Lag != 2 {
		t.Errorf("the group is described as %+v", info)
	}
	_, err = consumer.New(db, textTopic("t"), &consumer.Options{Group: "g"})
	if !strings.Contains(fmt.Sprint(err), "Kafka clients") {
		t.Errorf("got %v", err)
	}
	expect.Error(t, err, streambed.ErrInUse)
	remote.Close()

	local, err := consumer.New(db, textTopic("t"), &consumer.Options{Group: "g"})
	expect.OK(t, err)
	records, err := local.Poll(ctx)
	expect.OK(t, err)
	expect.Equal(t, records[0].Value, "2")
	expect.OK(t, local.Commit(ctx, records[0].Position))
	refused := newClient(t, addr, inGroup...)
	expect.Error(t, refused.PollFetches(ctx).Err(), kerr.InconsistentGroupProtocol)
	refused.Close()
	wantCode(t, dial(t, addr).commit("", -1, 0), kerr.UnknownMemberID)
	lags, err := kadm.NewClient(newClient(t, addr)).Lag(ctx, "g")
	expect.OK(t, err)
	expect.Equal(t, fmt.Sprint(lags["g"].State, lags["g"].Lag.Total(), len(lags["g"].Members)), "Stable1 1")
	expect.OK(t, local.Close())

	expect.Equal(t, string(poll(t, newClient(t, addr, inGroup...), 1)[0].Value), "3")
}

func TestClientsShareAndTakeOver(t *testing.T) {
	addr, db := kafkatest.Start(t)
	expect.OK(t, db.CreateTopic(t.Context(), "t", streambed.TopicConfig{Partitions: 4}))
	join := func() (*kgo.Client, func(int)) {
		changes, owned := make(chan int, 100), 0
		note := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
			return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
				changes <- sign * len(partitions["t"])
			}
		}
		client := newClient(t, addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(10*time.Millisecond),
			kgo.FetchMaxWait(10*time.Millisecond), kgo.OnPartitionsAssigned(note(1)), kgo.OnPartitionsRevoked(note(-1)))
		return client, func(want int) {
			for ctx := deadline(t); owned != want; {
				select {
				case change := <-changes:
					owned += change
				case <-ctx.Done():
					t.Fatalf("it has %d partitions, want %d", owned, want)
				}
			}
		}
	}
	first, firstHas := join()
	firstHas(4)
	_, secondHas := join()
	firstHas(2)
	secondHas(2)
	first.Close()
	secondHas(4)
}

func (w wire) commit(member string, generation int32, offsets ...int64) int16 {
	w.t.Helper()
	var partitions []kmsg.OffsetCommitRequestTopicPartition
	for _, offset := range offsets {
		partitions = append(partitions, kmsg.OffsetCommitRequestTopicPartition{Offset: offset, Metadata: new("note")})
	}
	return ask[*kmsg.OffsetCommitResponse](w, &kmsg.OffsetCommitRequest{
		Version: 2, Group: "g", MemberID: member, Generation: generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: partitions}},
	}).Topics[0].Partitions[0].ErrorCode
}

func TestCommitsOfOutsiders(t *testing.T) {
	addr, db := kafkatest.Start(t)
	ctx := deadline(t)
	write(t, db, "t", "a=1", "b=2")
	w := dial(t, addr)
	admin := kadm.NewClient(newClient(t, addr))
	wantCode(t, w.commit("", -1, 2), nil)
	wantCode(t, w.commit("former", 4, 1), kerr.UnknownMemberID)
	offsets, err := admin.FetchOffsets(ctx, "g")
	expect.OK(t, err)
	expect.Equal(t, fmt.Sprint(offsets["t"][0].At, offsets["t"][0].Metadata), "2note")
	groups, err := admin.ListGroups(ctx, "Empty")
	expect.OK(t, err)
	expect.Equal(t, fmt.Sprint(groups.Groups()), "[g]")

	_, err = admin.DeleteOffsets(ctx, "g", kadm.TopicsSet{"t": {0: {}}})
	expect.OK(t, err)
	_, err = admin.DeleteGroup(ctx, "g")
	expect.Error(t, err, kerr.GroupIDNotFound)
	wantCode(t, w.commit("", -1, 1), nil)
	_, err = admin.DeleteGroup(ctx, "g")
	expect.OK(t, err)
	_, err = db.DescribeGroup("g")
	expect.Error(t, err, streambed.ErrNotFound)
}

func (w wire) committed() int64 {
	w.t.Helper()
	return ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{
		Version: 2, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].Offset
}

func TestANegativeCommitLeavesNoOffset(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1")
	w := dial(t, addr)
	for _, offset := range []int64{-1, -2} {
		wantCode(t, w.commit("", -1, 1), nil)
		wantCode(t, w.commit("former", 4, offset), kerr.UnknownMemberID)
		expect.Equal(t, w.committed(), 1)
		wantCode(t, w.commit("", -1, offset), nil)
		expect.Equal(t, w.committed(), -1)
	}
	for _, twice := range [][]int64{{-1, 1}, {1, -1}} {
		wantCode(t, w.commit("", -1, twice...), nil)
		expect.Equal(t, w.committed(), twice[1])
	}
}

// Java's consumer gives up on KAFKA_STORAGE_ERROR, which Kafka never sends for a commit.
func TestACommitThatTheDiskFailsMayBeTriedAgain(t *testing.T) {
	disk := disktest.New()
	db := testdb.On(t, disk)
	write(t, db, "t", "a=1")
	w := dial(t, kafkatest.Serve(t, db, nil))
	disk.Inject(disktest.Fault{Ops: disktest.Sync, Suffix: disktest.WAL, Err: syscall.EIO})
	wantCode(t, w.commit("", -1, 1), kerr.NotCoordinator)
}

func offsetDeletion() *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: "t", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)},
	}}
}

func TestAnApplicationsOffsetsCannotBeDeleted(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1")
	w := dial(t, addr)
	wantCode(t, w.commit("", -1, 1), nil)
	makeApplication := store.Funcs{OnApply: func(w *store.Writer) { w.Set(append(keyspace.Apps.Key(), "g"...), []byte("{}")) }}
	expect.OK(t, access.Engine(db).Store().Commit(t.Context(), makeApplication))
	wantCode(t, ask[*kmsg.OffsetDeleteResponse](w, offsetDeletion()).ErrorCode, kerr.NonEmptyGroup)
	expect.Equal(t, w.committed(), 1)
}

func TestClientsAreToldToWaitForADeletion(t *testing.T) {
	join := &kmsg.JoinGroupRequest{
		Group: "g", SessionTimeoutMillis: 60_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}
	for _, deletion := range []kmsg.Request{&kmsg.DeleteGroupsRequest{Groups: []string{"g"}}, offsetDeletion()} {
		disk := disktest.New()
		db := testdb.On(t, disk)
		write(t, db, "t", "a=1")
		addr := kafkatest.Serve(t, db, nil)
		admin := dial(t, addr)
		w := dial(t, addr)
		wantCode(t, w.commit("", -1, 1), nil)
		hold := disk.HoldSyncs()
		t.Cleanup(hold.Release)
		admin.send(deletion)
		<-hold.Waiting()
		wantCode(t, ask[*kmsg.JoinGroupResponse](w, join).ErrorCode, kerr.CoordinatorLoadInProgress)
		wantCode(t, w.commit("", -1, 1), kerr.CoordinatorLoadInProgress)
		wantCode(t, ask[*kmsg.OffsetDeleteResponse](w, offsetDeletion()).ErrorCode, kerr.CoordinatorLoadInProgress)

		hold.Release()
		receive(admin, deletion.ResponseKind())
		wantCode(t, ask[*kmsg.JoinGroupResponse](w, join).ErrorCode, nil)
		expect.Equal(t, w.committed(), -1)
	}
}
