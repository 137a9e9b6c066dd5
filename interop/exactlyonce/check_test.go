//go:build linux

package exactlyonce

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

var errNotOnce = errors.New("not exactly once")

// histories has the values that each key got, in order, under its topic and key.
type histories map[string][]string

// wanted returns what n input records lead to in some topics.
func wanted(n int, topics []string) histories {
	want := histories{}
	for i := range n {
		for _, topic := range topics {
			key := topic + " " + wordOf(i)
			switch topic {
			case copies:
				key = topic + " " + userOf(i)
				want[key] = append(want[key], strconv.Itoa(i))
				continue
			case windows:
				key += fmt.Sprint("@", timeOf(i).Unix()*1000)
			}
			want[key] = append(want[key], strconv.Itoa(len(want[key])+1))
		}
	}
	return want
}

// check returns errNotOnce if a record is missing, repeated, out of order or wrong.
func check(records []record, want histories) error {
	got := histories{}
	for _, r := range records {
		key := r.topic + " " + r.key
		got[key] = append(got[key], r.value)
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		have, need := got[key], want[key]
		same := 0
		for same < min(len(have), len(need)) && have[same] == need[same] {
			same++
		}
		if same < max(len(have), len(need)) {
			from := max(0, same-1)
			return fmt.Errorf("%w: %s has %d values for %d; from number %d on they are %v, want %v", errNotOnce,
				key, len(have), len(need), from, have[from:min(from+6, len(have))], need[from:min(from+6, len(need))])
		}
	}
	return nil
}

// stored verifies the directory of a stopped server, and reads topics as a program that embeds it does.
func stored(t *testing.T, dir string, topics []string) (records []record) {
	t.Helper()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer func() { expect.OK(t, db.Close()) }()
	expect.OK(t, db.Verify(t.Context()))
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}, topics...) {
		expect.OK(t, err)
		if string(r.Key) != endKey {
			records = append(records, record{r.Topic, r.Partition, r.Offset, string(r.Key), string(r.Value)})
		}
	}
	return records
}

// byPartition sorts a copy of records, and keeps the order within each partition.
func byPartition(records []record) []record {
	return slices.SortedStableFunc(slices.Values(records), func(a, b record) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
}

// without returns those of all that are not among some, at the same offset.
func without(all, some []record) []record {
	among := make(map[record]bool, len(some))
	for _, r := range some {
		among[r] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(r record) bool { return among[r] })
}

func TestTheCheckCanFail(t *testing.T) {
	parse := func(values string) (records []record) {
		for value := range strings.FieldsSeq(values) {
			records = append(records, record{topic: counts, key: "word0", value: value})
		}
		return records
	}
	want := histories{"counts word0": {"1", "2", "3"}}
	expect.OK(t, check(parse("1 2 3"), want))
	for _, values := range []string{"", "1 2", "1 3", "1 2 2 3", "1 2 3 4", "1 3 2"} {
		expect.Error(t, check(parse(values), want), errNotOnce)
	}
	expect.Error(t, check(append(parse("1 2 3"), record{topic: counts, key: "other"}), want), errNotOnce)
}
