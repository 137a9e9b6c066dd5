package coordinator_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/coordinator"
	"github.com/streambed/streambed/log"
)

// A consumer speaks the consumer protocol in group g, about topic t.
type consumer struct {
	r        *fixture
	req      kmsg.ConsumerGroupHeartbeatRequest
	assigned []int32
}

// withConsumers is inBubble with a topic t of two partitions.
func withConsumers(t *testing.T, test func(r *fixture)) {
	inBubble(t, func(r fixture) {
		expect.OK(r.t, r.db.Log().Create(r.t.Context(), "t", log.Config{Partitions: 2}))
		r.Session = session
		test(&r)
		r.Close() // It may have been replaced.
	})
}

func (r *fixture) consumer(id string) *consumer {
	return &consumer{r: r, req: kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: id, SubscribedTopicNames: []string{"t"}, RebalanceTimeoutMillis: int32(rebalance.Milliseconds()),
	}}
}

func (c *consumer) beat(owned ...int32) error {
	t, err := c.r.db.Log().Topic("t")
	expect.OK(c.r.t, err)
	c.req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	if len(owned) > 0 {
		c.req.Topics = append(c.req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.UID(), Partitions: owned})
	}
	var resp kmsg.ConsumerGroupHeartbeatResponse
	if err := c.r.ConsumerHeartbeat(&c.req, coordinator.Client{}, &resp); err != nil {
		return err
	}
	c.req.MemberID = *resp.MemberID
	c.req.MemberEpoch = resp.MemberEpoch
	c.assigned = nil
	if resp.Assignment != nil && len(resp.Assignment.Topics) > 0 {
		c.assigned = resp.Assignment.Topics[0].Partitions
	}
	return nil
}

// gets wants a heartbeat to be answered with these partitions.
func (c *consumer) gets(want string, owned ...int32) *consumer {
	c.r.t.Helper()
	c.r.want(c.beat(owned...), nil)
	expect.Equal(c.r.t, fmt.Sprint(c.assigned), want)
	return c
}

func (c consumer) commit(partition int32) error {
	return c.r.Commit(c.r.t.Context(), &kmsg.OffsetCommitRequest{
		Group: "g", MemberID: c.req.MemberID, Generation: c.req.MemberEpoch,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition}}}},
	}, store.Funcs{})
}

func (c consumer) commitInTransaction(partition int32) error {
	return c.r.CommitInTransaction(c.r.t.Context(), &kmsg.TxnOffsetCommitRequest{
		Group: "g", MemberID: c.req.MemberID, Generation: c.req.MemberEpoch,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition}}}},
	}, store.Funcs{})
}

func TestEpochsFenceAConsumer(t *testing.T) {
	withConsumers(t, func(r *fixture) {
		a := r.consumer("a").gets("[0 1]")
		b := r.consumer("b").gets("[]")
		former := *a.gets("[0]", 0, 1)
		b.gets("[]")
		r.want(a.commit(1), nil) // what it has finished, before it gives the partition up
		r.want(b.commit(1), kerr.StaleMemberEpoch)
		a.gets("[0]", 0)
		b.gets("[1]")

		r.want(former.commit(0), nil)
		r.want(former.commit(1), kerr.StaleMemberEpoch)
		r.want(former.commitInTransaction(0), nil)
		r.want(former.commitInTransaction(1), kerr.IllegalGeneration)
		r.want(r.CheckFetch("g", new("a"), former.req.MemberEpoch), kerr.StaleMemberEpoch)
		r.want(r.CheckFetch("g", new("a"), a.req.MemberEpoch), nil)
		r.want(r.CheckFetch("g", new("stranger"), 1), kerr.UnknownMemberID)
		r.want(r.CheckFetch("g", nil, -1), nil)
		outsider := r.consumer("")
		outsider.req.MemberEpoch = -1
		r.want(outsider.commit(0), kerr.UnknownMemberID)
		r.want(outsider.commitInTransaction(0), nil)

		r.want(former.beat(0, 1), kerr.FencedMemberEpoch)
		former.gets("[0]", 0) // It missed the response.
		expect.Equal(r.t, former.req.MemberEpoch, a.req.MemberEpoch)
		a.req.MemberEpoch++
		r.want(a.beat(0), kerr.FencedMemberEpoch)
		r.consumer("a").gets("[0]")
		r.want(former.commit(0), kerr.StaleMemberEpoch)
	})
}

func TestAConsumerThatIsSilentOrKeepsAPartitionIsRemoved(t *testing.T) {
	withConsumers(t, func(r *fixture) {
		stuck := r.consumer("stuck").gets("[0 1]")
		b := r.consumer("b")
		for range rebalance / time.Second {
			b.gets("[]")
			stuck.gets("[0]", 0, 1)
			time.Sleep(time.Second)
		}
		synctest.Wait()
		r.want(stuck.beat(0, 1), kerr.UnknownMemberID)
		b.gets("[0 1]")

		time.Sleep(session - time.Millisecond)
		r.want(b.commit(0), nil)
		time.Sleep(time.Millisecond)
		synctest.Wait()
		r.want(b.commit(0), kerr.UnknownMemberID)
		expect.Equal(r.t, len(r.db.Groups().Names()), 0)
	})
}

func TestAStaticConsumerKeepsItsTargetForASession(t *testing.T) {
	withConsumers(t, func(r *fixture) {
		static := func(id string) *consumer {
			c := r.consumer(id)
			c.req.InstanceID = new("one")
			return c
		}
		leave := func(c consumer) {
			c.req.MemberEpoch = -2
			c.gets("[]")
		}
		other := r.consumer("other").gets("[0 1]")
		first := static("first").gets("[]")
		other.gets("[0]", 0)
		first.gets("[1]")
		r.want(static("second").beat(), kerr.UnreleasedInstanceID)
		leave(*first)
		r.want(first.commit(1), kerr.StaleMemberEpoch)
		other.gets("[0]", 0)
		second := static("second").gets("[1]")
		r.want(first.beat(1), kerr.FencedInstanceID)

		leave(*second)
		time.Sleep(session / 2)
		other.gets("[0]", 0)
		time.Sleep(session / 2)
		synctest.Wait()
		other.gets("[0 1]", 0)
		third := static("third").gets("[]")
		r.want(r.Leave("g", "", third.req.InstanceID), nil)
		r.want(third.beat(), kerr.UnknownMemberID)
	})
}

func TestARestartFencesEarlierCommits(t *testing.T) {
	withConsumers(t, func(r *fixture) {
		before := r.consumer("a").gets("[0 1]")
		r.Close()
		r.Coordinator = coordinator.New(r.db)
		r.want(before.commit(0), kerr.UnknownMemberID)
		r.want(before.beat(0, 1), kerr.UnknownMemberID)
		after := r.consumer("a").gets("[0 1]") // with the same id, as Java's does
		r.want(before.commit(0), kerr.StaleMemberEpoch)
		r.want(before.commitInTransaction(0), kerr.IllegalGeneration)
		r.want(after.commit(0), nil)
	})
}

func TestHeartbeatsThatAreRefused(t *testing.T) {
	type request = kmsg.ConsumerGroupHeartbeatRequest
	withConsumers(t, func(r *fixture) {
		release, err := r.db.Groups().Reserve("own")
		r.want(err, nil)
		defer release()
		for _, c := range []struct {
			edit func(*request)
			want error
		}{
			{func(req *request) { req.Group = "" }, kerr.InvalidRequest},
			{func(req *request) { req.Group = "own" }, kerr.GroupIDNotFound},
			{func(req *request) { req.MemberID = "" }, kerr.InvalidRequest},
			{func(req *request) { req.MemberID = strings.Repeat("a", 1<<15) }, kerr.InvalidRequest},
			{func(req *request) { req.MemberEpoch = -3 }, kerr.InvalidRequest},
			{func(req *request) { req.InstanceID = new("") }, kerr.InvalidRequest},
			{func(req *request) { req.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
			{func(req *request) { req.SubscribedTopicNames = nil }, kerr.InvalidRequest},
			{func(req *request) { req.ServerAssignor = new("sticky") }, kerr.UnsupportedAssignor},
			{func(req *request) { req.SubscribedTopicRegex = new("(") }, kerr.InvalidRegularExpression},
			{func(req *request) { req.SubscribedTopicRegex = new(strings.Repeat("a{999}", 99)) }, kerr.InvalidRegularExpression},
			{func(req *request) { req.RackID = new(strings.Repeat("a", 64<<20)) }, kerr.GroupMaxSizeReached},
		} {
			refused := r.consumer("a")
			c.edit(&refused.req)
			r.want(refused.beat(), c.want)
			expect.Equal(r.t, fmt.Sprint(r.Names()), "[own]")
		}

		classic := r.alone() // whose subscription cannot be read
		r.want(r.consumer("a").beat(), kerr.GroupIDNotFound)
		r.want(r.Leave("g", classic.MemberID, nil), nil)
		unnamed := r.consumer("")
		unnamed.req.Version = 0
		unnamed.gets("[0 1]").gets("[0 1]", 0, 1)
		r.want(kerr.ErrorForCode((<-r.join(joining(""))).ErrorCode), kerr.InconsistentGroupProtocol)
	})
}

func TestAStaticMemberChangesProtocolAtOnce(t *testing.T) {
	withConsumers(t, func(r *fixture) {
		req := joining("")
		req.InstanceID = new("one")
		req.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil)
		req.Protocols[0].Metadata[1] = 1 // a version whose fields it lacks, as kafka-go sends
		classic := <-r.join(req)
		c := r.consumer("a")
		c.req.InstanceID = req.InstanceID
		c.gets("[0 1]")
		r.want(r.heartbeat(classic), kerr.UnknownMemberID)

		classic = <-r.join(req)
		r.want(c.commit(0), kerr.UnknownMemberID)
		expect.Equal(r.t, classic.LeaderID, classic.MemberID)
	})
}
