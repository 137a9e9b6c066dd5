//go:build linux

package clients

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A member is a client that is consuming in the group.
type member struct {
	broker  *broker
	client  client
	records chan record // closed once the client is
	cancel  context.CancelFunc
}

func (b *broker) join(c client) *member {
	ctx, cancel := context.WithCancel(b.ctx)
	m := &member{broker: b, client: c, records: make(chan record), cancel: cancel}
	from := b.endpoint
	go func() {
		defer close(m.records)
		if err := c.consume(ctx, from, func(r record) { m.records <- r }); err != nil {
			b.fail(fmt.Errorf("a member failed: %w", err))
		}
	}()
	b.t.Cleanup(func() { m.drain() })
	return m
}

// expect checks the member's next records.
func (m *member) expect(want []record) {
	t, ctx := m.broker.t, m.broker.ctx
	t.Helper()
	var got []record
	for len(got) < len(want) {
		r, ok := <-m.records
		if !ok {
			t.Fatalf("after %d of %d records: %v", len(got), len(want), context.Cause(ctx))
		}
		got = append(got, r)
	}
	wantRecords(t, got, m.client.sees(want))
}

// leave closes the client, which must have read nothing that was not expected.
func (m *member) leave() {
	t := m.broker.t
	t.Helper()
	wantRecords(t, m.drain(), nil)
	expect.OK(t, context.Cause(m.broker.ctx))
}

func (m *member) drain() (rest []record) {
	m.cancel()
	for r := range m.records {
		rest = append(rest, r)
	}
	return rest
}

// wantRecords heeds the order only within each partition.
func wantRecords(t *testing.T, got, want []record) {
	t.Helper()
	lines := func(records []record) []string {
		sorted := slices.SortedStableFunc(slices.Values(records), func(a, b record) int { return a.partition - b.partition })
		return append(convert(sorted, record.String), "no more")
	}
	gotLines := lines(got)
	wantLines := lines(want)
	for i := range gotLines {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("record %d: got %.200s, want %.200s", i, gotLines[i], wantLines[i])
		}
	}
}
