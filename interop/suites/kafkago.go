package main

import "strings"

// kafkaGo is the tests of kafka-go's root package that use a broker. They have its ports
// and its user built in.
func kafkaGo() suite {
	return suite{
		name: "kafka-go", pkg: "github.com/segmentio/kafka-go", version: "v0.4.51",
		plainPort: 9092, saslPort: 9093,
		users: map[string]string{"adminplain": "admin-secret"},
		// Every test runs at this version. From 3.0, the four of transactions skip themselves.
		env: func(*cluster) []string { return []string{"KAFKA_VERSION=2.8.1"} },
		tests: strings.Fields(`
			TestAlterUserScramCredentials TestBatchDontExpectEOF TestClient TestClientAddOffsetsToTxn
			TestClientAddPartitionsToTxn TestClientAlterClientQuotas TestClientAlterConfigs
			TestClientAlterPartitionReassignments TestClientAlterPartitionReassignmentsMultiTopics TestClientApiVersions
			TestClientCreateACLs TestClientCreatePartitions TestClientCreatePartitionsNoAssignments TestClientCreateTopics
			TestClientDeleteACLs TestClientDeleteGroups TestClientDeleteOffset TestClientDeleteTopics TestClientDescribeACLs
			TestClientDescribeConfigs TestClientDescribeGroups TestClientElectLeaders TestClientFetch TestClientFetchCompressed
			TestClientFindCoordinator TestClientHeartbeat TestClientIncrementalAlterConfigs TestClientInitProducerId
			TestClientJoinGroup TestClientLeaveGroup TestClientListGroups TestClientListOffsets
			TestClientListPartitionReassignments TestClientMetadata TestClientOffsetCommit TestClientPipeline TestClientProduce
			TestClientProduceAndConsume TestClientProduceCompressed TestClientProduceEmptyRecords TestClientProduceNilRecords
			TestClientRawProduce TestClientRawProduceCompressed TestClientRawProduceEmptyRecords TestClientRawProduceNilRecords
			TestClientSyncGroup TestClientTxnOffsetCommit TestCloseLeavesGroup TestConn TestConnCreateTopics TestConsumerGroup
			TestConsumerGroupWithGroupTopicsMultiple TestConsumerGroupWithGroupTopicsSingle TestConsumerGroupWithMissingTopic
			TestConsumerGroupWithTopic TestDescribeUserScramCredentials TestDialer TestDialerResolver TestDialerTLS
			TestErrorCannotConnect TestErrorCannotConnectGroupSubscription TestOffsetFetchRequestWithNoTopic
			TestOffsetFetchRequestWithOneTopic TestReadPartitionsNoTopic TestReadTruncatedMessages TestReader
			TestReaderConsumerGroup TestReaderOnNonZeroPartition TestReaderReadCompactedMessage TestReaderTruncatedResponse
			TestRebalanceTooManyConsumers TestUnsupportedSASLMechanism TestWriteV2RecordBatch TestWriter`),
		nested: []string{"TestConn/nettest"},
		leftOut: []reason{
			{"it dials localhost:9999", []string{"TestWriter/running_out_of_max_attempts_should_return_an_error"}},
			{"they panic on every broker, in their helper getOffsets, which ends all other tests", strings.Fields(`
				TestReaderConsumerGroup/consumer_group_commits_on_close TestReaderConsumerGroup/verify_offset_committed
				TestReaderConsumerGroup/verify_offset_committed_when_using_interval_committer`)},
		},
		cannot: []reason{
			{"there are no ACLs", strings.Fields(`TestClientCreateACLs TestClientDeleteACLs TestClientDescribeACLs`)},
			{"there are no quotas", strings.Fields(`TestClientAlterClientQuotas`)},
			{"clients cannot add users", strings.Fields(`TestAlterUserScramCredentials TestDescribeUserScramCredentials`)},
			{"it asks for a deleted topic, which creates that at once, where Kafka takes a moment", strings.Fields(`
				TestConn/test_delete_topics TestConn/test_delete_topics_with_an_invalid_topic`)},
			{"it needs Kafka's wait of 3 s before a group's first rebalance", strings.Fields(`
				TestReaderConsumerGroup/consumer_group_rebalance`)},
			{"a session of 3 s is allowed, where Kafka's shortest is 6 s", strings.Fields(`
				TestConn/test_join_group_with_an_invalid_refreshTimeout`)},
			{"it skips itself on every broker that creates topics", strings.Fields(`TestConsumerGroupWithMissingTopic`)},
			{"it skips itself on every broker", strings.Fields(`TestReadTruncatedMessages`)},
		},
	}
}
