//go:build linux

package java

import (
	"fmt"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// earliest has a new group read what is there.
const earliest = "auto.offset.reset=earliest"

func compressions(s *shell) {
	for _, compression := range []streambed.Compression{"none", "gzip", "snappy", "lz4", "zstd"} {
		// One topic stores the client's batches as they came. The other is made when the client asks for it.
		name := string(compression)
		s.create(name, streambed.TopicConfig{Partitions: 3, Compression: compression})
		for _, topic := range []string{name, name + "-new"} {
			sent := s.run("produce", s.addr, topic, "compression.type="+name)
			expect.Equal(s, strings.Count(sent, "\n"), 900)
			s.sameLines(s.stored(topic, 0), sent)
			s.sameLines(s.run("read", s.addr, topic, "group.id="+topic, earliest), sent)
		}
	}
	sent := s.run("produce", s.addr, "densest", "compression.type=zstd", "compression.zstd.level=22")
	s.sameLines(s.stored("densest", 0), sent)
}

// rebalance changes no setting. The group has offsets, or it would start at the end.
func rebalance(s *shell) {
	s.create("t", streambed.TopicConfig{Partitions: 4})
	expect.OK(s, s.db.ResetGroup(s.Context(), "g", "t", streambed.AtOffset(0)))
	owns := func(member string, n int) {
		child.Until(s, fmt.Sprint(member, " has ", n, " partitions"), func() bool { return s.run("assigned", member) == fmt.Sprintln(n) })
	}
	sees := func(member string, n int) {
		child.Until(s, fmt.Sprint(member, " has seen ", n), func() bool { return strings.Count(s.run("seen", member), "\n") >= n })
	}
	s.run("join", s.addr, "t", "group.id=g", "client.id=first")
	s.write("t", "alone")
	sees("first", 4)

	s.run("join", s.addr, "t", "group.id=g", "client.id=second")
	owns("first", 2)
	owns("second", 2)
	s.write("t", "shared")
	sees("first", 6)
	sees("second", 2)

	s.run("leave", "first")
	owns("second", 4)
	s.write("t", "left")
	sees("second", 6)
	s.run("leave", "second")
	s.sameLines(s.run("seen", "first")+s.run("seen", "second"), s.stored("t", 0))
	expect.Equal(s, s.committed("g"), "[3 3 3 3]")

	s.write("t", "resumed")
	s.sameLines(s.run("read", s.addr, "t", "group.id=g"), s.stored("t", 3))
	sent := s.run("produce", s.addr, "t")
	s.sameLines(s.run("read", s.addr, "t", "group.id=g"), sent)
}

func gaps(s *shell) {
	s.create("t", streambed.TopicConfig{Compact: true})
	for _, keys := range []string{"trimmed", "a b", "a", "gone", "c a b", "d gone", "gone"} {
		s.write("t", strings.Fields(keys)...)
	}
	expect.OK(s, s.db.Trim(s.Context(), "t", streambed.Position{Offset: 1}))
	expect.OK(s, s.db.Compact(s.Context(), "t"))
	expect.OK(s, text("t").Erase(s.Context(), s.db, "gone"))
	left := s.stored("t", 1)
	s.matches(left, `\A0/5 .*\n0/6 .*\n0/7 .*\n0/8 .*\n\z`)

	for _, isolation := range []string{"read_uncommitted", "read_committed"} {
		s.sameLines(s.run("read", s.addr, "t", "group.id="+isolation, "isolation.level="+isolation, earliest), left)
		expect.Equal(s, s.committed(isolation), "[11]")
	}
	s.write("t", "later")
	s.sameLines(s.run("read", s.addr, "t", "group.id=read_committed"), s.stored("t", 11))
}

func login(s *shell) {
	addr := kafkatest.Serve(s, s.db, &kafka.Options{AutoCreateTopics: true, Users: map[string]string{"ada": "secret"}})
	for mechanism, module := range map[string]string{
		"PLAIN": "plain.PlainLoginModule", "SCRAM-SHA-256": "scram.ScramLoginModule", "SCRAM-SHA-512": "scram.ScramLoginModule",
	} {
		as := func(password, command string, more ...string) []string {
			return append([]string{
				command, addr, mechanism, "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=" + mechanism,
				fmt.Sprintf(`sasl.jaas.config=org.apache.kafka.common.security.%s required username="ada" password=%q;`, module, password),
			}, more...)
		}
		sent := s.run(as("secret", "produce")...)
		s.sameLines(s.run(as("secret", "read", "group.id="+mechanism, earliest)...), sent)
		s.fails("SaslAuthenticationException", as("wrong", "read", "group.id=g")...)
	}
}

func timeoutTooLong(s *shell) {
	s.fails("transaction.max.timeout.ms", "transact", s.addr, "t", "transactional.id=x", "transaction.timeout.ms=86400000")
}
