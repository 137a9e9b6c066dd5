//go:build linux

package java

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/partition"
)

//go:embed testdata/Shell.java
var shellSource string

// TestJava has its cases share one JVM. Each has a database of its own.
func TestJava(t *testing.T) {
	t.Parallel()
	process := jvm.Start(t, shellSource, "Shell")
	for _, c := range []struct {
		name string
		test func(*shell)
	}{
		{"compressions", compressions}, {"rebalance", rebalance}, {"gaps", gaps}, {"login", login}, {"timeout", timeoutTooLong},
		{"topic tool", topicTool}, {"config tool", configTool}, {"group tool", groupTool}, {"consumer protocol", consumerProtocol},
		{"transaction tool", transactionTool},
	} {
		t.Run(c.name, func(t *testing.T) {
			addr, db := kafkatest.Start(t)
			c.test(&shell{t, process, addr, db})
		})
	}
}

// A shell gives commands to testdata/Shell.java.
type shell struct {
	*testing.T
	process *child.Process
	addr    string
	db      *streambed.DB
}

func (s *shell) try(words ...string) (output string, ok bool) {
	s.Helper()
	_, err := fmt.Fprintln(s.process.Input, strings.Join(words, "\t"))
	expect.OK(s, err)
	output = s.process.Await(s, "status: ")
	return output, s.process.Await(s, "\n") == "0"
}

func (s *shell) run(words ...string) string {
	s.Helper()
	output, ok := s.try(words...)
	if !ok {
		s.Fatalf("%q failed:\n%s", words, output)
	}
	return output
}

// fails wants a command to fail with a message that matches pattern.
func (s *shell) fails(pattern string, words ...string) {
	s.Helper()
	output, ok := s.try(words...)
	if ok {
		s.Fatalf("%q did not fail:\n%s", words, output)
	}
	s.matches(output, pattern)
}

// matches takes any run of spaces and tabs for one space, since the tools align columns.
func (s *shell) matches(output string, patterns ...string) {
	s.Helper()
	output = regexp.MustCompile(`[ \t]+`).ReplaceAllString(output, " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			s.Errorf("nothing matches %q in:\n%s", pattern, output)
		}
	}
}

// sameLines lets partitions interleave in any way, but not change their order.
func (s *shell) sameLines(got, want string) {
	s.Helper()
	byPartition := func(text string) []string {
		return slices.SortedStableFunc(strings.Lines(text), func(a, b string) int { return int(a[0]) - int(b[0]) })
	}
	if want == "" || !slices.Equal(byPartition(got), byPartition(want)) {
		s.Fatalf("got:\n%swant:\n%s", child.Tail(got), child.Tail(want))
	}
}

func (s *shell) create(topic string, config streambed.TopicConfig) {
	s.Helper()
	expect.OK(s, s.db.CreateTopic(s.Context(), topic, config))
}

// write gives each partition a record for each key.
func (s *shell) write(topic string, keys ...string) {
	s.Helper()
	partitions := len(s.describe(topic).Partitions)
	expect.OK(s, s.db.Update(s.Context(), func(tx *streambed.Tx) error {
		for p := range partitions {
			for _, key := range keys {
				if _, err := text(topic).Write(tx, streambed.Message[string, string]{Key: key, Value: "v", To: partition.At(p)}); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

func (s *shell) describe(topic string) streambed.TopicInfo {
	s.Helper()
	info, err := s.db.DescribeTopic(topic)
	expect.OK(s, err)
	return info
}

// stored lists a topic's records from an offset on, as Shell.java prints them.
func (s *shell) stored(topic string, from int64) string {
	s.Helper()
	quote := func(text string, null bool) string {
		if null {
			return "null"
		}
		return strconv.Quote(text)
	}
	var lines strings.Builder
	for p := range s.describe(topic).Partitions {
		for r, err := range text(topic).Scan(s.Context(), s.db, streambed.Position{Partition: p, Offset: from}) {
			expect.OK(s, err)
			fmt.Fprintf(&lines, "%d/%d %d %s %s", p, r.Offset, r.Time.UnixMilli(), quote(r.Key, r.NoKey), quote(r.Value, r.Tombstone))
			for _, h := range r.Headers {
				fmt.Fprintf(&lines, " %q=%s", h.Key, quote(string(h.Value), h.Value == nil))
			}
			lines.WriteByte('\n')
		}
	}
	return lines.String()
}

// committed lists a group's offsets.
func (s *shell) committed(group string) string {
	s.Helper()
	info, err := s.db.DescribeGroup(group)
	expect.OK(s, err)
	var offsets []int64
	for _, p := range info.Partitions {
		offsets = append(offsets, p.Committed)
	}
	return fmt.Sprint(offsets)
}

func text(name string) streambed.Topic[string, string] {
	return streambed.Topic[string, string]{Name: name}
}
