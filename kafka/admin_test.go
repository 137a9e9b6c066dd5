package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
)

func TestATopicsLife(t *testing.T) {
	addr, db := kafkatest.Start(t)
	ctx := deadline(t)
	admin := kadm.NewClient(newClient(t, addr))
	wantSettings := func(want string) {
		t.Helper()
		info, err := db.DescribeTopic("t")
		expect.OK(t, err)
		c := info.Config
		expect.Equal(t, fmt.Sprintln(c.Partitions, c.Compact, c.RetainFor, c.RetainBytes), want+"\n")
	}
	alter := func(op kadm.IncrementalOp, name, value string) error {
		resp, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: op, Name: name, Value: &value}}, "t")
		expect.OK(t, err)
		return resp[0].Err
	}

	_, err := admin.CreateTopic(ctx, 2, -1, map[string]*string{
		"retention.ms": new("60000"), "retention.bytes": new("1000000"), "segment.bytes": new("1"),
	}, "t")
	expect.OK(t, err)
	wantSettings("2 false 1m0s 2000000")
	trial, err := admin.ValidateUpdatePartitions(ctx, 5, "t")
	expect.OK(t, err)
	expect.OK(t, trial.Error())
	grown, err := admin.UpdatePartitions(ctx, 3, "t")
	expect.OK(t, err)
	expect.OK(t, grown.Error())
	wantSettings("3 false 1m0s 3000000")

	expect.Error(t, alter(kadm.SetConfig, "retention.ms", "soon"), kerr.InvalidConfig)
	expect.Error(t, alter(kadm.SetConfig, "retention.sm", "1"), kerr.InvalidConfig)
	expect.OK(t, alter(kadm.AppendConfig, "cleanup.policy", "compact"))
	wantSettings("3 true 1m0s 3000000")
	expect.OK(t, alter(kadm.SubtractConfig, "cleanup.policy", "delete"))
	expect.OK(t, alter(kadm.SetConfig, "retention.ms", "1")) // which Kafka ignores under this policy
	wantSettings("3 true -1ns -1")
	grown, err = admin.UpdatePartitions(ctx, 4, "t")
	expect.OK(t, err)
	expect.Error(t, grown.Error(), kerr.InvalidPartitions)

	described, err := admin.DescribeTopicConfigs(ctx, "t")
	expect.OK(t, err)
	var set []string
	for _, c := range described[0].Configs {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig || c.Key == "min.insync.replicas" {
			set = append(set, c.Key+"="+c.MaybeValue())
		}
	}
	expect.Equal(t, fmt.Sprint(set), "[cleanup.policy=compact min.insync.replicas=1]")

	_, err = admin.AlterTopicConfigsState(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, "t")
	expect.OK(t, err)
	wantSettings("3 false 1h0m0s -1")
	_, err = admin.DeleteTopic(ctx, "t")
	expect.OK(t, err)
	_, err = admin.DeleteTopic(ctx, "t")
	expect.Error(t, err, kerr.UnknownTopicOrPartition)
}

func TestTopicsThatCannotBeCreated(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "taken", "a=1")
	admin := kadm.NewClient(newClient(t, addr))
	for _, c := range []struct {
		name       string
		partitions int32
		replicas   int16
		want       error
	}{
		{"taken", 1, 1, kerr.TopicAlreadyExists}, {"a/b", 1, 1, kerr.InvalidTopicException}, {"t", 0, 1, kerr.InvalidPartitions},
		{"t", 10_001, 1, kerr.InvalidPartitions}, {"t", 1, 3, kerr.InvalidReplicationFactor},
	} {
		_, err := admin.CreateTopic(deadline(t), c.partitions, c.replicas, nil, c.name)
		expect.Error(t, err, c.want)
	}
}

func TestDeleteRecordsAndSizes(t *testing.T) {
	addr, db := kafkatest.Start(t)
	write(t, db, "t", "a=1", "b=2", "c=3")
	ctx := deadline(t)
	admin := kadm.NewClient(newClient(t, addr))
	for offset, want := range map[int64]error{2: nil, 4: kerr.OffsetOutOfRange} {
		resp, err := admin.DeleteRecords(ctx, kadm.Offsets{"t": {0: {Topic: "t", At: offset}}})
		expect.OK(t, err)
		expect.Error(t, resp["t"][0].Err, want)
	}
	info, err := db.DescribeTopic("t")
	expect.OK(t, err)
	expect.Equal(t, info.Partitions[0].Start, 2)
	dirs, err := admin.DescribeBrokerLogDirs(ctx, 1, nil)
	expect.OK(t, err)
	expect.Equal(t, dirs.Size(), info.Partitions[0].Bytes)
}

func TestTopicsAreCreatedOnlyIfBothSidesAllowIt(t *testing.T) {
	_, db := kafkatest.Start(t)
	defaults := streambed.TopicConfig{Partitions: 3, RetainFor: time.Hour}
	for _, c := range []struct {
		server, client bool
		partitions     int
	}{{false, true, 0}, {true, false, 0}, {true, true, 3}} {
		w := dial(t, kafkatest.Serve(t, db, &kafka.Options{AutoCreateTopics: c.server, TopicDefaults: defaults}))
		resp := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{
			Version: 4, AllowAutoTopicCreation: c.client, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}},
		})
		expect.Equal(t, len(resp.Topics[0].Partitions), c.partitions)
	}
}

func TestIdentitiesOutliveARestart(t *testing.T) {
	dir := t.TempDir()
	identities := func(readOnly bool) string {
		db, err := streambed.Open(dir, &streambed.Options{ReadOnly: readOnly})
		expect.OK(t, err)
		defer db.Close()
		w := dial(t, kafkatest.Serve(t, db, &kafka.Options{AutoCreateTopics: true, Advertise: "kafka.example:1234"}))
		resp := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{
			Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}},
		})
		expect.Equal(t, fmt.Sprint(resp.Brokers[0].Host, resp.Brokers[0].Port), "kafka.example1234")
		if readOnly {
			wantCode(t, w.produce("t", newBatch(nil, "a")).ErrorCode, kerr.PolicyViolation)
		}
		return fmt.Sprint(*resp.ClusterID, resp.Topics[0].TopicID)
	}
	first := identities(false)
	expect.Equal(t, identities(false), first)
	expect.Equal(t, identities(true), first)
	dir = t.TempDir()
	if identities(false) == first {
		t.Error("two databases have the same identities")
	}
}
