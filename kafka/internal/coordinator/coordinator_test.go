package coordinator_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/coordinator"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

type fixture struct {
	*coordinator.Coordinator
	t  *testing.T
	db *engine.DB
}

// inBubble runs a test on a clock of its own. Afterwards the group must be free.
func inBubble(t *testing.T, test func(r fixture)) {
	synctest.Test(t, func(t *testing.T) {
		db, err := engine.Open("", store.Options{Memory: true})
		expect.OK(t, err)
		defer db.Close()
		r := fixture{coordinator.New(db), t, db}
		test(r)
		r.Close()
		_, err = db.Groups().Reserve("g")
		r.want(err, nil)
	})
}

func (r fixture) want(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func joining(id string, protocols ...string) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: 3, Group: "g", MemberID: id, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalance.Milliseconds()),
	}
	for _, name := range append(protocols, "range") {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name})
	}
	return req
}

type joined = kmsg.JoinGroupResponse

func (r fixture) join(req *kmsg.JoinGroupRequest) <-chan joined {
	return r.Join(req, coordinator.Client{ID: "client"})
}

// sync gives each member its own id as its assignment.
func (r fixture) sync(m joined) <-chan kmsg.SyncGroupResponse {
	req := &kmsg.SyncGroupRequest{Group: "g", MemberID: m.MemberID, Generation: m.Generation}
	for _, other := range m.Members {
		req.GroupAssignment = append(req.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID, MemberAssignment: []byte(other.MemberID)})
	}
	return r.Sync(req)
}

func (r fixture) heartbeat(m joined) error {
	return r.Heartbeat(&kmsg.HeartbeatRequest{Group: "g", MemberID: m.MemberID, Generation: m.Generation})
}

func (r fixture) commit(m joined) error {
	return r.Commit(r.t.Context(), &kmsg.OffsetCommitRequest{Group: "g", MemberID: m.MemberID, Generation: m.Generation}, store.Funcs{})
}

func (r fixture) alone() joined {
	m := <-r.join(joining(""))
	<-r.sync(m)
	return m
}

// beat keeps m's session alive for a time.
func (r fixture) beat(m joined, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); <-time.After(time.Second) {
		_ = r.heartbeat(m)
	}
	synctest.Wait()
}

func TestARebalanceFencesTheFormerGeneration(t *testing.T) {
	inBubble(t, func(r fixture) {
		former := r.alone()
		newcomer := r.join(joining("", "sticky"))
		r.want(r.heartbeat(former), kerr.RebalanceInProgress)
		r.want(r.commit(former), nil) // what it has finished, before it gives up its partitions
		a := <-r.join(joining(former.MemberID, "other", "sticky"))
		b := <-newcomer
		if a.LeaderID != a.MemberID || len(a.Members) != 2 || len(b.Members) != 0 || *b.Protocol != "sticky" {
			r.t.Fatalf("they were told %+v and %+v", a, b)
		}
		r.want(r.commit(a), kerr.RebalanceInProgress)
		waiting := r.sync(b)
		<-r.sync(a)
		if got := <-waiting; string(got.MemberAssignment) != b.MemberID {
			r.t.Errorf("the follower got %+v", got)
		}
		r.want(r.commit(b), nil)
		r.want(r.commit(former), kerr.IllegalGeneration)
		r.want(r.commit(joined{Generation: -1}), kerr.UnknownMemberID)

		if again := <-r.join(joining(b.MemberID, "sticky")); again.Generation != b.Generation {
			r.t.Error("a follower that only repeated itself caused a rebalance")
		}
		r.want(r.Leave("g", b.MemberID, nil), nil)
		r.want(r.heartbeat(a), kerr.RebalanceInProgress)
	})
}

func TestASilentMemberExpires(t *testing.T) {
	inBubble(t, func(r fixture) {
		silent := r.alone()
		began := time.Now()
		b := <-r.join(joining(""))
		if time.Since(began) != session || len(b.Members) != 1 {
			r.t.Errorf("after %v the newcomer got %+v", time.Since(began), b)
		}
		r.want(r.commit(silent), kerr.UnknownMemberID)
		<-time.After(session)
		synctest.Wait()
		if names := r.db.Groups().Names(); len(names) != 0 {
			r.t.Errorf("%v is still in use", names)
		}
	})
}

func TestAMemberThatOnlyBeatsHoldsNobodyUpForEver(t *testing.T) {
	inBubble(t, func(r fixture) {
		stuck := r.alone()
		newcomer := r.join(joining(""))
		r.beat(stuck, rebalance)
		leader := <-newcomer
		r.want(r.heartbeat(stuck), kerr.UnknownMemberID)

		newcomer = r.join(joining(""))
		leader = <-r.join(joining(leader.MemberID))
		waiting := r.sync(<-newcomer)
		r.beat(leader, rebalance) // and never assigns
		r.want(kerr.ErrorForCode((<-waiting).ErrorCode), kerr.RebalanceInProgress)
		r.want(r.heartbeat(leader), kerr.UnknownMemberID)
	})
}

func TestAStaticMemberReplacesItsFormerSelfAtOnce(t *testing.T) {
	inBubble(t, func(r fixture) {
		req := joining("")
		req.Version = 5
		req.InstanceID = new("one")
		began := time.Now()
		former := <-r.join(req)
		if next := <-r.join(req); len(next.Members) != 1 || time.Since(began) != 0 {
			r.t.Errorf("after %v it got %+v", time.Since(began), next)
		}
		r.want(r.Heartbeat(&kmsg.HeartbeatRequest{Group: "g", MemberID: former.MemberID, InstanceID: req.InstanceID}), kerr.FencedInstanceID)
		r.want(r.Leave("g", "", req.InstanceID), nil)
	})
}

func TestAStaticFollowerResumesWithNoRebalance(t *testing.T) {
	inBubble(t, func(r fixture) {
		join := func(subscription kmsg.ConsumerMemberMetadata) <-chan joined {
			req := joining("")
			req.InstanceID = new("one")
			req.Protocols[0].Metadata = subscription.AppendTo(nil)
			return r.join(req)
		}
		leader := r.alone()
		newcomer := join(kmsg.ConsumerMemberMetadata{Topics: []string{"t"}, UserData: []byte("lost in a restart")})
		leader = <-r.join(joining(leader.MemberID))
		former := <-newcomer
		<-r.sync(leader)

		next := <-join(kmsg.ConsumerMemberMetadata{Topics: []string{"t"}})
		expect.Equal(r.t, string((<-r.sync(next)).MemberAssignment), former.MemberID)
		r.want(r.heartbeat(leader), nil)
		r.want(r.commit(next), nil)
		r.want(r.commit(former), kerr.UnknownMemberID)
		join(kmsg.ConsumerMemberMetadata{Topics: []string{"t", "u"}})
		r.want(r.heartbeat(leader), kerr.RebalanceInProgress)
	})
}

func TestJoinsThatAreRefused(t *testing.T) {
	inBubble(t, func(r fixture) {
		member := r.alone()
		for _, c := range []struct {
			edit func(*kmsg.JoinGroupRequest)
			want error
		}{
			{func(req *kmsg.JoinGroupRequest) { req.Version = 4 }, kerr.MemberIDRequired},
			{func(req *kmsg.JoinGroupRequest) { req.MemberID = "stranger" }, kerr.UnknownMemberID},
			{func(req *kmsg.JoinGroupRequest) { req.Group = "" }, kerr.InvalidGroupID},
			{func(req *kmsg.JoinGroupRequest) { req.SessionTimeoutMillis = 1 }, kerr.InvalidSessionTimeout},
			{func(req *kmsg.JoinGroupRequest) { req.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
			{func(req *kmsg.JoinGroupRequest) { req.Protocols[0].Name = "other" }, kerr.InconsistentGroupProtocol},
			{func(req *kmsg.JoinGroupRequest) { req.Protocols[0].Metadata = make([]byte, 64<<20) }, kerr.GroupMaxSizeReached},
		} {
			req := joining("")
			c.edit(req)
			r.want(kerr.ErrorForCode((<-r.join(req)).ErrorCode), c.want)
			r.want(r.heartbeat(member), nil)
		}
	})
}
