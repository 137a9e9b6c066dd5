package kafka_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// A bubble is a server and its clients on the clock of testing/synctest.
type bubble struct {
	*testing.T
	db      *streambed.DB
	network *kafkatest.Network
	admin   *kadm.Client
}

func inBubble(t *testing.T, test func(b bubble)) {
	synctest.Test(t, func(t *testing.T) {
		b := bubble{T: t}
		b.network, b.db = kafkatest.StartInMemory(t)
		b.admin = kadm.NewClient(b.client())
		test(b)
	})
}

func (b bubble) client(opts ...kgo.Opt) *kgo.Client {
	return newClient(b, b.network.Addr(), append(opts, kgo.Dialer(b.network.DialContext))...)
}

// member joins group g by the consumer protocol.
func (b bubble) member(opts ...kgo.Opt) *kgo.Client {
	return b.client(append(opts, kgo.ConsumerGroup("g"), kgo.ServerSideBalancer(), kgo.DisableAutoCommit())...)
}

func (b bubble) create(topic string, partitions int) {
	b.Helper()
	expect.OK(b, b.db.CreateTopic(b.Context(), topic, streambed.TopicConfig{Partitions: partitions}))
}

// wantShares lets a rebalance pass, and checks how many partitions the database shows each member with.
func (b bubble) wantShares(want ...int) {
	b.Helper()
	time.Sleep(15 * time.Second)
	info, err := b.db.DescribeGroup("g")
	expect.OK(b, err)
	shares := make([]int, len(info.Members))
	for _, p := range info.Partitions {
		if p.Member != "" {
			shares[slices.Index(info.Members, p.Member)]++
		}
	}
	expect.Equal(b, fmt.Sprint(shares), fmt.Sprint(want))
}

func (b bubble) wantListed(want string) {
	b.Helper()
	resp, err := kmsg.NewPtrListGroupsRequest().RequestWith(b.Context(), b.client())
	expect.OK(b, err)
	var got string
	for _, g := range resp.Groups {
		got += fmt.Sprint(g.Group, " ", g.GroupType, " ", g.GroupState)
	}
	expect.Equal(b, got, want)
}

func TestConsumersShareAndTakeOver(t *testing.T) {
	for name, balancer := range map[string]kgo.GroupBalancer{"uniform": kgo.StickyBalancer(), "range": kgo.RangeBalancer()} {
		inBubble(t, func(b bubble) {
			b.create("t", 4)
			first := b.member(kgo.ConsumeTopics("t"), kgo.Balancers(balancer))
			write(b, b.db, "t", "a=1", "b=2", "c=3")
			expect.OK(b, first.CommitRecords(b.Context(), poll(b, first, 3)...))
			second := b.member(kgo.ConsumeTopics("t"), kgo.Balancers(balancer))
			b.wantShares(2, 2)
			b.wantListed("g consumer Stable")

			described, err := b.admin.DescribeConsumerGroups(b.Context(), "g")
			expect.OK(b, err)
			expect.Equal(b, described["g"].AssignorName, name)
			expect.Equal(b, len(described.AssignedPartitions()["t"]), 4)
			classic, err := b.admin.DescribeGroups(b.Context(), "g")
			expect.OK(b, err)
			expect.Equal(b, len(classic.AssignedPartitions()["t"]), 4)
			_, err = b.admin.DeleteGroup(b.Context(), "g")
			expect.Error(b, err, kerr.NonEmptyGroup)

			first.Close()
			b.wantShares(4)
			write(b, b.db, "t", "a=4")
			expect.Equal(b, string(poll(b, second, 1)[0].Value), "4")
			second.Close()
			b.wantListed("g consumer Empty")
		})
	}
}

func TestAPatternFollowsTopicsThatAppearGrowAndGo(t *testing.T) {
	inBubble(t, func(b bubble) {
		b.create("orders-eu", 1)
		b.create("other", 1)
		member := b.member(kgo.ConsumeRegex(), kgo.ConsumeTopics("^orders-"))
		b.wantShares(1)
		b.create("orders-us", 2)
		b.wantShares(3)
		write(b, b.db, "orders-us", "a=1")
		expect.Equal(b, poll(b, member, 1)[0].Topic, "orders-us")
		_, err := b.admin.CreatePartitions(b.Context(), 3, "orders-eu")
		expect.OK(b, err)
		b.wantShares(6)
		expect.OK(b, b.db.DeleteTopic(b.Context(), "orders-us"))
		b.wantShares(4)
	})
}

func TestACommitForADeletedTopicDoesNotReachItsNamesake(t *testing.T) {
	inBubble(t, func(b bubble) {
		write(b, b.db, "t", "a=old", "b=old")
		write(b, b.db, "other", "a=1")
		member := b.member(kgo.ConsumeTopics("t", "other"))
		read := poll(b, member, 3)
		expect.OK(b, b.db.DeleteTopic(b.Context(), "t"))
		write(b, b.db, "t", "a=new", "b=new", "c=new")
		expect.Error(b, member.CommitRecords(b.Context(), read...), kerr.UnknownTopicOrPartition)
		offsets, err := b.admin.FetchOffsets(b.Context(), "g")
		expect.OK(b, err)
		expect.Equal(b, len(offsets), 1)
		expect.Equal(b, offsets["other"][0].At, 1)

		member.Close()
		next := b.member(kgo.ConsumeTopics("t"))
		read = poll(b, next, 3)
		expect.Equal(b, read[0].Offset, 0)
		expect.OK(b, next.CommitRecords(b.Context(), read...))
	})
}

func TestAStaticConsumerHasOneSelfAtATime(t *testing.T) {
	inBubble(t, func(b bubble) {
		b.create("t", 4)
		static := b.member(kgo.ConsumeTopics("t"), kgo.InstanceID("one"))
		b.wantShares(4)
		b.member(kgo.ConsumeTopics("t"))
		b.wantShares(2, 2)
		expect.Error(b, b.member(kgo.ConsumeTopics("t"), kgo.InstanceID("one")).PollFetches(deadline(b)).Err(), kerr.UnreleasedInstanceID)
		static.Close()
		b.wantShares(2, 2) // The duplicate has taken its place.
	})
}

// owners fails the test if two clients have a partition at once.
type owners struct {
	t  *testing.T
	mu sync.Mutex
	of map[int32]*kgo.Client
}

func (o *owners) take(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range partitions["t"] {
		if o.of[p] != nil {
			o.t.Errorf("partition %d has two owners", p)
		}
		o.of[p] = client
	}
}

func (o *owners) giveUp(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	time.Sleep(2 * time.Second) // for another to take them too soon
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range partitions["t"] {
		delete(o.of, p)
	}
}

func (o *owners) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.of)
}

func TestAGroupChangesProtocolOneMemberAtATime(t *testing.T) {
	for _, balancer := range []kgo.GroupBalancer{kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()} {
		inBubble(t, func(b bubble) {
			b.create("t", 6)
			o := &owners{t: b.T, of: map[int32]*kgo.Client{}}
			classic := []kgo.Opt{
				kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.Balancers(balancer), kgo.HeartbeatInterval(time.Second),
				kgo.OnPartitionsAssigned(o.take), kgo.OnPartitionsRevoked(o.giveUp),
				kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { b.Error("a member was fenced") }),
			}
			consumer := append(slices.Clone(classic), kgo.ServerSideBalancer())
			members := []*kgo.Client{b.client(classic...), b.client(classic...)}
			b.wantShares(3, 3)
			for i, opts := range [][]kgo.Opt{consumer, consumer, classic, classic} {
				members = append(members, b.client(opts...))
				b.wantShares(2, 2, 2)
				expect.Equal(b, o.count(), 6)
				b.wantListed("g consumer Stable")
				members[i].Close()
				b.wantShares(3, 3)
				expect.Equal(b, o.count(), 6)
			}
			b.wantListed("g classic Stable")
		})
	}
}

func TestTheConsumerProtocolIsAFeature(t *testing.T) {
	addr, db := kafkatest.Start(t)
	features := ask[*kmsg.ApiVersionsResponse](dial(t, addr), &kmsg.ApiVersionsRequest{Version: 4}).FinalizedFeatures
	i := slices.IndexFunc(features, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return f.Name == "group.version" })
	if i < 0 || features[i].MaxVersionLevel != 1 {
		t.Errorf("the features are %+v", features)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	expect.ErrorText(t, kafka.Serve(deadline(t), db, listener, &kafka.Options{SessionTimeout: 45}), "45ns is no session timeout")
}

func TestAGroupThatWasJustEmptiedCanBeDeleted(t *testing.T) {
	for groupType, opts := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		inBubble(t, func(b bubble) {
			b.create("t", 1)
			comeAndGo := func() {
				member := b.client(append(opts, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))...)
				b.wantShares(1)
				member.Close()
				b.wantListed("g " + groupType + " Empty")
			}
			comeAndGo()
			_, err := b.admin.DeleteGroup(b.Context(), "g")
			expect.OK(b, err)
			b.wantListed("")
			_, err = b.admin.DeleteGroup(b.Context(), "g")
			expect.Error(b, err, kerr.GroupIDNotFound)

			comeAndGo()
			time.Sleep(10 * time.Minute)
			b.wantListed("")
		})
	}
}
