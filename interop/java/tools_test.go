//go:build linux

package java

import (
	"errors"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

// The classes that kafka-topics.sh, kafka-configs.sh and kafka-consumer-groups.sh run.
const (
	topics  = "org.apache.kafka.tools.TopicCommand"
	configs = "org.apache.kafka.tools.ConfigCommand"
	groups  = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
)

func (s *shell) command(tool, args string) []string {
	return append([]string{tool, "--bootstrap-server", s.addr}, strings.Fields(args)...)
}

// tool wants a tool to succeed, with an output that matches the patterns.
func (s *shell) tool(tool, args string, patterns ...string) {
	s.Helper()
	output := s.run(s.command(tool, args)...)
	if strings.Contains(output, "Exception") { // some failures leave the status at 0
		s.Errorf("%s failed:\n%s", args, output)
	}
	s.matches(output, patterns...)
}

func topicTool(s *shell) {
	s.tool(topics, "--create --topic orders --partitions 2 --config retention.ms=3600000 --config segment.ms=1000", "Created topic orders")
	s.tool(topics, "--create --topic plain")
	expect.Equal(s, s.describe("orders").Config.RetainFor, time.Hour)
	s.fails("already exists", s.command(topics, "--create --topic orders")...)
	s.fails("replication factor must be 1", s.command(topics, "--create --topic safe --replication-factor 3")...)
	s.tool(topics, "--list", `\Aorders\nplain\n\z`)

	s.tool(topics, "--alter --topic orders --partitions 3")
	s.tool(topics, "--describe --topic orders",
		`PartitionCount: 3 ReplicationFactor: 1 Configs: retention.ms=3600000$`, `Partition: 2 Leader: \d Replicas: \d Isr: \d`)
	for _, trouble := range []string{"--under-replicated-partitions", "--under-min-isr-partitions", "--unavailable-partitions"} {
		s.tool(topics, "--describe "+trouble, `\A\z`)
	}

	s.tool(topics, "--delete --topic orders")
	s.tool(topics, "--list", `\Aplain\n\z`)
	s.fails("does not exist", s.command(topics, "--describe --topic orders")...)
}

func configTool(s *shell) {
	s.create("t", streambed.TopicConfig{})
	s.tool(configs, "--topic t --alter --add-config cleanup.policy=[compact,delete],retention.ms=60000", "Completed")
	config := s.describe("t").Config
	expect.Equal(s, config.Compact, true)
	expect.Equal(s, config.RetainFor, time.Minute)
	s.tool(configs, "--topic t --describe", "cleanup.policy=compact,delete ", "retention.ms=60000 ")
	s.tool(configs, "--entity-type topics --describe", "retention.ms=60000 ")

	s.tool(configs, "--topic t --alter --delete-config retention.ms", "Completed")
	s.tool(configs, "--topic t --describe --all", "retention.ms=-1 ", "min.insync.replicas=1 ")
	s.fails("retention.ms cannot be", s.command(configs, "--topic t --alter --add-config retention.ms=soon")...)
	s.tool(configs, "--entity-type brokers --describe --all", "num.partitions=1 ")
}

func groupTool(s *shell) {
	s.create("t", streambed.TopicConfig{Partitions: 2})
	s.write("t", "a", "b", "c")
	s.run("join", s.addr, "t", "group.id=g", "client.id=reader", earliest)
	child.Until(s, "all is read", func() bool { return strings.Count(s.run("seen", "reader"), "\n") == 6 })
	s.tool(groups, "--describe --group g --state", `^g .* range Stable 1`)
	s.tool(groups, "--describe --group g --members --verbose", `^g reader-\S+ /127.0.0.1 reader 2 .*t:0,1`)
	s.matches(s.run(s.command(groups, "--reset-offsets --group g --topic t --to-earliest --execute")...), "group 'g' is inactive")
	s.matches(s.run(s.command(groups, "--delete --group g")...), "GroupNotEmptyException")
	s.run("leave", "reader")

	s.write("t", "d", "e")
	s.tool(groups, "--list", `\Ag\n\z`)
	s.tool(groups, "--describe --group g", "has no active members", `^g t 0 3 5 2 `, `^g t 1 3 5 2 `)
	for _, c := range [][2]string{
		{"--topic t --to-earliest", "[0 0]"}, {"--topic t:1 --shift-by 2", "[0 2]"}, {"--all-topics --to-latest", "[5 5]"},
		{"--topic t --to-datetime 2001-01-01T00:00:00.000", "[0 0]"}, {"--topic t --to-offset 4", "[4 4]"},
	} {
		s.tool(groups, "--reset-offsets --group g --execute "+c[0])
		expect.Equal(s, s.committed("g"), c[1])
	}
	s.sameLines(s.run("read", s.addr, "t", "group.id=g"), s.stored("t", 4))
	s.tool(groups, "--reset-offsets --group new --topic t --to-offset 1 --execute")
	expect.Equal(s, s.committed("new"), "[1 1]")
	s.tool(groups, "--delete-offsets --group new --topic t:0", "Successful")
	expect.Equal(s, s.committed("new"), "[-1 1]")

	s.tool(groups, "--delete --group g", "was successful")
	_, err := s.db.DescribeGroup("g")
	expect.Equal(s, errors.Is(err, streambed.ErrNotFound), true)

	own, err := consumer.New(s.db, text("t"), &consumer.Options{Group: "own"})
	expect.OK(s, err)
	defer own.Close()
	s.tool(groups, "--describe --group own", `^own t 1 .* in-process`)
}
