package store

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestTablesEndAtTheBoundsOfBusyParts(t *testing.T) {
	parts := newBusyParts(func(key []byte) []byte {
		if key[0] != 'v' {
			return nil
		}
		return key[:2]
	})
	policy := parts.isolate(func(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
		if start[0] < 'c' {
			end = []byte("c")
		}
		return pebble.SpanPolicy{}, end, nil
	})
	ends := func(starts ...string) (ends []string) {
		for _, start := range starts {
			_, end, err := policy([]byte(start))
			expect.OK(t, err)
			ends = append(ends, string(end))
		}
		return ends
	}
	for _, key := range []string{"v5a", "v2a", "v3a", "v5b", "v2b", "m", "m"} {
		parts.wrote([]byte(key), busyBytes/2)
	}
	expect.Equal(t, ends("b", "m", "v2", "v2z", "v3a", "v5a", "v6"), []string{"c", "v2", "v3", "v3", "v5", "v6", ""})

	parts.wrote([]byte("m"), memtableBytes)
	parts.wrote([]byte("v5c"), memtableBytes)
	expect.Equal(t, ends("m", "v2a", "v5a"), []string{"v5", "v5", "v6"}, "after a window in which one was quiet")
}
