package kafka_test

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// withOneOfEach gives every list in a request one entry.
func withOneOfEach(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				withOneOfEach(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		withOneOfEach(v.Index(0))
	}
}

func TestWhatIsNotServedGetsAnError(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	w := dial(t, addr)
	offers := map[int16]kmsg.ApiVersionsResponseApiKey{}
	for _, offer := range ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{}).ApiKeys {
		offers[offer.ApiKey] = offer
		if name := kmsg.NameForKey(offer.ApiKey); strings.Contains(name, "Share") || offer.MaxVersion < offer.MinVersion {
			t.Errorf("%s is offered: %+v", name, offer)
		}
	}
	errorCode := regexp.MustCompile(`\bErrorCode:35\b`)
	for key := range int16(kmsg.MaxKey + 1) {
		req := kmsg.RequestForKey(key)
		withOneOfEach(reflect.ValueOf(req).Elem())
		offer, offered := offers[key]
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			produce.Acks = 1
			offer.MinVersion = 3
		}
		for version := range req.MaxVersion() + 1 {
			// ApiVersions answers in version 0, and the first ControlledShutdown has a header of its own.
			special := key == kmsg.ApiVersions.Int16() || key == kmsg.ControlledShutdown.Int16() && version == 0
			if special || offered && version >= offer.MinVersion && version <= offer.MaxVersion {
				continue
			}
			req.SetVersion(version)
			if resp := fmt.Sprintf("%+v", ask[kmsg.Response](w, req)); !errorCode.MatchString(resp) {
				t.Errorf("%s of version %d got %s", kmsg.NameForKey(key), version, resp)
			}
		}
	}

	groups := ask[*kmsg.ShareGroupDescribeResponse](w, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{"a", "b"}}).Groups
	expect.Equal(t, fmt.Sprint(len(groups), " ", groups[1].GroupID, " ", groups[1].ErrorCode), "2 b 35")
	old := produceRequest("t", nil, nil)
	old.Version = 2
	topic := ask[*kmsg.ProduceResponse](w, old).Topics[0]
	expect.Equal(t, fmt.Sprint(topic.Topic, " ", topic.Partitions[1].Partition, " ", topic.Partitions[1].ErrorCode), "t 1 35")
	old.Acks = 0
	w.send(old)
	w.wantDropped()
}

func TestACLsQuotasAndUsersCannotBeChanged(t *testing.T) {
	_, db := kafkatest.Start(t)
	addr := kafkatest.Serve(t, db, &kafka.Options{Users: map[string]string{"ada": "secret"}})
	admin := kadm.NewClient(newClient(t, addr, kgo.SASL(plain.Auth{User: "ada", Pass: "secret"}.AsMechanism())))
	ctx := deadline(t)

	acls := kadm.NewACLs().Allow("User:bob").AllowHosts("*").Topics("t").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
	created, err := admin.CreateACLs(ctx, acls)
	expect.OK(t, err)
	expect.Error(t, created[0].Err, kerr.SecurityDisabled)
	described, err := admin.DescribeACLs(ctx, acls)
	expect.OK(t, err)
	expect.Error(t, described[0].Err, kerr.SecurityDisabled)
	deleted, err := admin.DeleteACLs(ctx, acls)
	expect.OK(t, err)
	expect.Error(t, deleted[0].Err, kerr.SecurityDisabled)

	altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("ada")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1}},
	}})
	expect.OK(t, err)
	expect.Error(t, altered[0].Err, kerr.InvalidRequest)
	expect.Equal(t, *altered[0].Entity[0].Name, "ada")
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	expect.OK(t, err)
	expect.Equal(t, len(quotas), 0)

	changed, err := admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "ada", Mechanism: kadm.ScramSha256}}, nil)
	expect.OK(t, err)
	expect.Error(t, changed["ada"].Err, kerr.InvalidRequest)
	users, err := admin.DescribeUserSCRAMs(ctx)
	expect.OK(t, err)
	expect.Equal(t, len(users["ada"].CredInfos), 2)
	users, err = admin.DescribeUserSCRAMs(ctx, "bob")
	expect.OK(t, err)
	expect.Error(t, users["bob"].Err, kerr.ResourceNotFound)
	_, err = admin.DescribeDelegationTokens(ctx)
	expect.Error(t, err, kerr.DelegationTokenAuthDisabled)
}

func TestPartitionsStayOnTheOneNode(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1", "b=2")
	w := dial(t, addr)
	for _, c := range []struct {
		partition int32
		replicas  []int32
		want      *kerr.Error
	}{
		{0, []int32{1}, nil}, {0, []int32{2}, kerr.InvalidReplicaAssignment}, {0, []int32{}, kerr.InvalidReplicaAssignment},
		{0, nil, kerr.NoReassignmentInProgress}, {1, []int32{1}, kerr.UnknownTopicOrPartition},
	} {
		resp := ask[*kmsg.AlterPartitionAssignmentsResponse](w, &kmsg.AlterPartitionAssignmentsRequest{
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: c.partition, Replicas: c.replicas}},
			}},
		})
		wantCode(t, resp.Topics[0].Partitions[0].ErrorCode, c.want)
	}
	moving := ask[*kmsg.ListPartitionReassignmentsResponse](w, &kmsg.ListPartitionReassignmentsRequest{})
	wantCode(t, moving.ErrorCode, nil)
	expect.Equal(t, len(moving.Topics), 0)

	elected := ask[*kmsg.ElectLeadersResponse](w, &kmsg.ElectLeadersRequest{
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{0, 1}}},
	}).Topics[0].Partitions
	wantCode(t, elected[0].ErrorCode, kerr.ElectionNotNeeded)
	wantCode(t, elected[1].ErrorCode, kerr.UnknownTopicOrPartition)
	moved := ask[*kmsg.AlterReplicaLogDirsResponse](w, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: "/elsewhere", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "t", Partitions: []int32{0}}}},
	}})
	wantCode(t, moved.Topics[0].Partitions[0].ErrorCode, kerr.LogDirNotFound)
}

func TestAnOffsetWithAnEpochIsStillValid(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1", "b=2", "c=3")
	client := newClient(t, addr,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().At(2).WithEpoch(5)}}))
	expect.Equal(t, poll(t, client, 1)[0].Offset, 2)

	ends := ask[*kmsg.OffsetForLeaderEpochResponse](dial(t, addr), &kmsg.OffsetForLeaderEpochRequest{
		Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{LeaderEpoch: 5}, {LeaderEpoch: -1}, {Partition: 1}},
		}},
	}).Topics[0].Partitions
	expect.Equal(t, fmt.Sprint(ends[0].EndOffset, ends[1].EndOffset), "3 -1")
	wantCode(t, ends[2].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestARequestThatContradictsItselfChangesNoTopic(t *testing.T) {
	addr, db := kafkatest.Start(t)
	w := dial(t, addr)
	assigned := func(name string, count int32, partitions ...int32) kmsg.CreateTopicsRequestTopic {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: count, ReplicationFactor: -1}
		for _, p := range partitions {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p, Replicas: []int32{1}})
		}
		return topic
	}
	created := ask[*kmsg.CreateTopicsResponse](w, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
		assigned("twice", 1), assigned("t", -1, 1, 0), assigned("twice", 2), assigned("gap", -1, 0, 2), assigned("both", 3, 0),
	}}).Topics
	expect.Equal(t, len(created), 4)
	for i, want := range []*kerr.Error{kerr.InvalidRequest, nil, kerr.InvalidReplicaAssignment, kerr.InvalidRequest} {
		wantCode(t, created[i].ErrorCode, want)
	}
	_, err := db.DescribeTopic("twice")
	expect.Error(t, err, streambed.ErrNotFound)

	grow := func(topics ...kmsg.CreatePartitionsRequestTopic) int16 {
		return ask[*kmsg.CreatePartitionsResponse](w, &kmsg.CreatePartitionsRequest{Topics: topics}).Topics[0].ErrorCode
	}
	four := kmsg.CreatePartitionsRequestTopic{Topic: "t", Count: 4}
	wantCode(t, grow(four, four), kerr.InvalidRequest)
	four.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{1}}}
	wantCode(t, grow(four), kerr.InvalidReplicaAssignment)
	for _, req := range []*kmsg.DeleteTopicsRequest{
		{TopicNames: []string{"t", "t"}},
		{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t"), TopicID: [16]byte{1}}}},
	} {
		wantCode(t, ask[*kmsg.DeleteTopicsResponse](w, req).Topics[0].ErrorCode, kerr.InvalidRequest)
	}
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	expect.Equal(t, len(info.Partitions), 2)
}

func TestPartitionsAreDescribedInPages(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	_, err := kadm.NewClient(newClient(t, addr)).CreateTopics(deadline(t), 3, 1, nil, "c", "a")
	expect.OK(t, err)
	w := dial(t, addr)
	pages := func(limit int32, topics ...kmsg.DescribeTopicPartitionsRequestTopic) (text string) {
		req := &kmsg.DescribeTopicPartitionsRequest{Topics: topics, ResponsePartitionLimit: limit}
		for {
			resp := ask[*kmsg.DescribeTopicPartitionsResponse](w, req)
			for _, topic := range resp.Topics {
				text += *topic.Topic
				if topic.ErrorCode == kerr.UnknownTopicOrPartition.Code {
					text += "?"
				}
				for _, p := range topic.Partitions {
					text += fmt.Sprint(p.Partition)
				}
			}
			if resp.NextCursor == nil {
				return text
			}
			text += " "
			req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
		}
	}
	expect.Equal(t, pages(2), "a01 a2c0 c12")
	expect.Equal(t, pages(3), "a012 c012")
	expect.Equal(t, pages(9, []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "c"}, {Topic: "b"}, {Topic: "c"}}...), "b?c012")
}

func TestCoordinatorsAreFoundInBatches(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	w := dial(t, addr)
	for kind, want := range []string{"b " + addr + " 0", "b " + addr + " 0", "b :-1 42"} {
		req := &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: int8(kind), CoordinatorKeys: []string{"a", "b"}}
		c := ask[*kmsg.FindCoordinatorResponse](w, req).Coordinators[1]
		expect.Equal(t, fmt.Sprintf("%s %s:%d %d", c.Key, c.Host, c.Port, c.ErrorCode), want)
	}
}
