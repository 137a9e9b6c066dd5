//go:build linux

package exactlyonce

import (
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
)

// The classes that kafka-transactions.sh, kafka-consumer-groups.sh and kafka-console-consumer.sh run.
const (
	transactionsTool = "org.apache.kafka.tools.TransactionsCommand"
	groupsTool       = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	consoleConsumer  = "org.apache.kafka.tools.consumer.ConsoleConsumer"
)

func TestTools(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create(copies)
	done, open := s.inTransaction("done", 0, 1), s.inTransaction("open", 1, 2)
	expect.OK(t, done.EndTransaction(t.Context(), kgo.TryCommit))
	s.process.Kill()
	s.start()
	s.wantTool(transactionsTool, "list", `^done \d+ \d+ CompleteCommit`, `^open \d+ \d+ Ongoing`)
	s.wantTool(transactionsTool, "describe --transactional-id open", `^\d+ open \d+ 0 Ongoing 600000 \d+ \d+ copies-[12],copies-[12]`)

	// Partition 0 now ends with a commit, 1 with an abort, and 2 has nothing but an abort.
	expect.OK(t, open.EndTransaction(t.Context(), kgo.TryAbort))
	consumer := s.startTool(consoleConsumer, "--topic copies --group readers --from-beginning --isolation-level read_committed "+
		"--command-property auto.commit.interval.ms=100")
	child.Until(t, "the group has no lag", func() bool { return s.caughtUp("readers", copies) })
	s.wantTool(groupsTool, "--describe --group readers",
		`^readers copies 0 1 1 0 `, `^readers copies 1 2 2 0 `, `^readers copies 2 1 1 0 `)
	expect.Equal(t, strings.Count(consumer.Output(), "from done\n"), 2)
	expect.Equal(t, strings.Count(consumer.Output(), "from open\n"), 0)
}

// inTransaction returns a client that has written a record to each of some partitions.
func (s *server) inTransaction(id string, to ...int32) *kgo.Client {
	s.t.Helper()
	client := s.client(kgo.TransactionalID(id), kgo.TransactionTimeout(longTransaction), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	expect.OK(s.t, client.BeginTransaction())
	for _, p := range to {
		expect.OK(s.t, client.ProduceSync(s.t.Context(), &kgo.Record{Topic: copies, Partition: p, Value: []byte("from " + id)}).FirstErr())
	}
	return client
}

func (s *server) startTool(class, args string) *child.Process {
	return jvm.Start(s.t, "", class, append([]string{"--bootstrap-server", s.addr}, strings.Fields(args)...)...)
}

// wantTool wants a tool's output to match patterns, in which a space stands for the gap between columns.
func (s *server) wantTool(class, args string, patterns ...string) {
	s.t.Helper()
	tool := s.startTool(class, args)
	expect.Equal(s.t, tool.Wait(s.t), 0, "the exit status of "+args)
	output := regexp.MustCompile(`[ \t]+`).ReplaceAllString(tool.Output(), " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			s.t.Errorf("%s: nothing matches %q in:\n%s", args, pattern, output)
		}
	}
}
