package java

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// transactions is the class that kafka-transactions.sh runs.
const transactions = "org.apache.kafka.tools.TransactionsCommand"

func transactionTool(s *shell) {
	s.create("t", streambed.TopicConfig{})
	s.write("t", "a", "b")
	expect.OK(s, s.db.ResetGroup(s.Context(), "g", "t", streambed.Latest()))
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.addr), kgo.TransactionalID("payer"))
	expect.OK(s, err)
	defer producer.Close()
	expect.OK(s, producer.BeginTransaction())
	expect.OK(s, producer.ProduceSync(s.Context(), &kgo.Record{Topic: "t"}).FirstErr())

	s.tool(transactions, "list", `^payer 1 \d+ Ongoing`)
	s.tool(transactions, "describe --transactional-id payer", `^1 payer \d+ 0 Ongoing 40000 .* t-0`)
	s.tool(transactions, "describe-producers --topic t --partition 0", `^\d+ 0 0 0 \d+ 2`)
	s.tool(groups, "--describe --group g", `^g t 0 2 3 1 `)
	s.tool(transactions, "abort --topic t --partition 0 --start-offset 2")
	s.tool(groups, "--describe --group g", `^g t 0 3 3 0 `)
	if producer.EndTransaction(s.Context(), kgo.TryCommit) == nil {
		s.Error("the aborted transaction was committed")
	}
}
