package cleaner_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/internal/engine/erasure"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// TestScripts runs the files in testdata. Each paragraph is commands, and after a
// line of dashes what they print. The cleaner's jobs run only in the files whose
// names begin with "background".
func TestScripts(t *testing.T) {
	names, err := filepath.Glob("testdata/*")
	if err != nil || len(names) == 0 {
		t.Fatal("no scripts:", err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := script{fixture: newFixture(t)}
				s.background = strings.HasPrefix(filepath.Base(name), "background")
				text, err := os.ReadFile(name)
				expect.OK(s, err)
				s.open()
				for paragraph := range strings.SplitSeq(strings.ReplaceAll(string(text), "\r", ""), "\n\n") {
					s.check(paragraph)
				}
			})
		})
	}
}

type script struct {
	*fixture
	partition int
	out       strings.Builder
}

func (s *script) check(paragraph string) {
	commands, want, _ := strings.Cut(paragraph, "----")
	s.out.Reset()
	for line := range strings.Lines(commands) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.run(words[0], words[1:])
			s.settle()
		}
	}
	if got := s.out.String(); strings.TrimSpace(got) != strings.TrimSpace(want) {
		s.Fatalf("%s----\n%s\nwant:%s", commands, got, want)
	}
	expect.OK(s, s.db.Verify(s.Context()))
}

func (s *script) run(command string, args []string) {
	switch command {
	case "create":
		var config log.Config
		s.configure(&config, args)
		s.create(config)
	case "configure":
		expect.OK(s, s.db.Log().Configure(s.Context(), "t", func(c *log.Config) { s.configure(c, args) }))
	case "delete":
		expect.OK(s, s.db.DeleteTopic(s.Context(), "t"))
	case "partition": // for the commands that follow
		s.partition = int(s.number(args[0]))
	case "append": // in one commit
		s.append(s.partition, parseRecords(args)...)
	case "repeat":
		for range s.number(args[0]) {
			s.run(args[1], args[2:])
		}
	case "advance":
		d, err := time.ParseDuration(args[0])
		expect.OK(s, err)
		s.advance(d)
	case "compact":
		s.compact()
	case "trim":
		s.trim(s.partition, s.number(args[0]))
	case "erase":
		_, err := s.db.Eraser().Erase(s.Context(), s.topic, erasure.Request{Keys: [][]byte{[]byte(args[0])}})
		expect.OK(s, err)
	case "hold":
		s.hold(s.partition, s.number(args[0]))
	case "release":
		expect.OK(s, s.db.Groups().Remove(s.Context(), "app"))
	case "table":
		s.db.Cleaner().LimitKeyTable(int(s.number(args[0])))
	case "crash":
		s.crash()
	default:
		s.print(command, args)
	}
}

func (s *script) print(command string, args []string) {
	switch command {
	case "read":
		for _, r := range s.read(s.partition) {
			fmt.Fprintf(&s.out, "%d: %s=%s\n", r.Offset, show(r.Key, "<nokey>"), show(r.Value, "<tombstone>"))
		}
	case "all":
		for partition := range s.topic.Partitions() {
			for _, r := range s.read(partition) {
				fmt.Fprintf(&s.out, "%d/%d: %s=%s\n", partition, r.Offset, r.Key, show(r.Value, "<tombstone>"))
			}
		}
	case "bounds":
		fmt.Fprintf(&s.out, "from %d to %d\n", s.bounds(s.partition).Start, s.bounds(s.partition).End)
	case "batches":
		fmt.Fprintln(&s.out, "batches:", s.stored(keyspace.Batches))
	case "commits":
		fmt.Fprintln(&s.out, "commits:", s.commits(func() { s.run(args[0], args[1:]) }))
	case "progress":
		p := s.db.Cleaner().Stats(s.topic)
		fmt.Fprintf(&s.out, "dirty %d, removed %d\n", p.DirtyOffsets, p.RemovedRecords)
	default:
		s.Fatalf("there is no command %q", command)
	}
}

func (s *script) number(word string) int64 {
	n, err := strconv.ParseInt(word, 10, 64)
	expect.OK(s, err)
	return n
}

// configure applies words like compact, partitions=2 and retainFor=1h.
func (s *script) configure(config *log.Config, settings []string) {
	for _, setting := range settings {
		name, value, ok := strings.Cut(setting, "=")
		if d, err := time.ParseDuration(value); err == nil {
			value = strconv.FormatInt(int64(d), 10)
		} else if !ok {
			value = "true"
		}
		decoder := json.NewDecoder(strings.NewReader(fmt.Sprintf("{%q:%s}", name, value)))
		decoder.DisallowUnknownFields()
		expect.OK(s, decoder.Decode(config))
	}
}

// parseRecords stamps every record 1970, for a timestamp must decide nothing.
func parseRecords(words []string) (records []log.Entry) {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		r := pair(key, value)
		if key == "<nokey>" {
			r.Key = nil
		}
		if value == "<tombstone>" {
			r.Value = nil
		}
		records = append(records, r)
	}
	return records
}

func show(field []byte, null string) string {
	if field == nil {
		return null
	}
	return string(field)
}
