package main

import (
	"strconv"
	"strings"
)

// franzGo is the tests of package kgo that use a broker. They take its address from the environment.
func franzGo(records int) suite {
	return suite{
		name: "franz-go", pkg: "github.com/twmb/franz-go/pkg/kgo", version: "v1.22.3",
		users: map[string]string{"ada": "secret"},
		env: func(c *cluster) []string {
			return []string{
				"KGO_SEEDS=" + c.plain, "KGO_TEST_SCRAM_SEEDS=" + c.sasl, "KGO_TEST_SCRAM=ada:secret",
				"KGO_TEST_RF=1", "KGO_TEST_RECORDS=" + strconv.Itoa(records),
			}
		},
		tests: strings.Fields(`
			Test848RegexBrokerResolves TestAddRemovePartitions TestClient_Produce TestClient_ProduceLargeMessages
			TestConsumeMaxDecompressBatchBytes TestConsumeRegex TestConsumeRegexShareSkipsInternal TestConsumeTopicRetrieval
			TestConsumeTopicRetrieval_Many TestDirectPartitionPurge TestGroupETL TestGroupSimple TestHookPollStart TestIssue1034
			TestIssue325 TestIssue337 TestIssue434 TestIssue523 TestIssue648 TestIssue769 TestIssue810 TestIssue831 TestIssue865
			TestIssueFetchLargerThanBrokerMaxReadBytes TestIssueProduceBrokerTooOldFailsRecords
			TestIssueProduceSyncManualPartitionNegativeDoesNotPanic TestPauseIssue489 TestPauseIssueOct2023 TestPing TestPooling
			TestSCRAMAuth TestSCRAMAuthBadCredentials TestShareGroup TestShareGroupAckOnClose TestShareGroupETL
			TestShareGroupOffsetsAdmin TestTxnEtl TestUnknownGroupOffsetFetchPinned`),
		leftOut: []reason{
			{"it needs a broker with OAUTHBEARER", []string{"TestOAuthAuth"}},
			{"their clients are given a port that is not ours, in the hope that nothing listens there", strings.Fields(`
				TestAuditFailedRecordSentinels TestAuditFlushNotStarvedByPromiseChain TestAuditFlushWokenByBlockedProduceCancel
				TestAuditFullPromiseRingBoundAndConvergence TestAuditPurgeVsProduceUnknownTopicNoOrphan
				TestAuditShareLeaveWaitsForInflightMigration TestAuditShareMetadataMigrationWaitsForLeave
				TestAuditShareMoveCollapseMarksCursorUnusable TestAuditTxnRecheckRewindUnmarksAddedToTxn
				TestCreateReqSkipsPendingSeqResetWithInflight TestMergeBacklog TestMergeBacklogDiscard TestMergeBacklogHeadTooBig
				TestMergeBacklogMaxDecompressed TestMergeSpanSwept TestMergeStagesOnFreshSink TestMergeUnsupportedWaitsForInflight
				TestOptValuesCoversEveryOption TestOptValuesTxnIDAndShare TestRackAwarePartitioning TestRenumber
				TestUndoStagedBatchesAfterFailAllRecords TestUndoStagedBatchesWithInflight`)},
		},
		cannot: []reason{
			{"share groups are not served", strings.Fields(`
				TestConsumeRegexShareSkipsInternal TestShareGroup TestShareGroupAckOnClose TestShareGroupETL TestShareGroupOffsetsAdmin`)},
			{"it needs the topic __consumer_offsets, and offsets are not kept in a topic", strings.Fields(`
				Test848RegexBrokerResolves TestConsumeRegex`)},
			{"it skips itself where Produce is advertised from version 0, as Kafka too advertises it", strings.Fields(`
				TestIssueProduceBrokerTooOldFailsRecords`)},
		},
	}
}
