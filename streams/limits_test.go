package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// runOnce puts one record through the steps that build adds, and returns what went wrong.
func runOnce(t *testing.T, name string, opts *streams.Options, build func(in stream)) error {
	db := streambedtest.Open(t)
	topology := streams.New(name)
	build(streams.From(topology, input))
	feed(t, db, input, "a=1")
	app, err := streams.Start(t.Context(), db, topology, opts)
	if err != nil {
		return err
	}
	err = app.CatchUp(t.Context())
	_ = app.Close() // it repeats err
	return err
}

func TestLimitsAreExact(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	copies := func(in stream) { in.To(output) }
	with := func(build func(in stream, n int)) func(int) error {
		return func(n int) error { return runOnce(t, "app", nil, func(in stream) { build(in, n) }) }
	}
	for _, limit := range []struct {
		most    int
		kind    error
		mention string
		try     func(n int) error
	}{
		{249, streambed.ErrInvalid, "application's name; use 1 to 249", func(n int) error { return runOnce(t, text(n), nil, copies) }},
		{249, streambed.ErrInvalid, "store's name; use 1 to 249", with(func(in stream, n int) { in.ToTable(text(n)) })},
		{249, streambed.ErrInvalid, "topic name; use 1 to 249", with(func(in stream, n int) {
			in.ToTable(text(n-len("app--changelog")), streams.Changelog())
		})},
		{1024, streambed.ErrInvalid, "1 to 1024", func(n int) error { return runOnce(t, "app", &streams.Options{Tasks: n}, copies) }},
		{100_000, streambed.ErrInvalid, "a 100000th", with(func(in stream, n int) {
			// A record at time 0 is in only the first of them.
			streams.Window(in.GroupByKey(), streams.Hopping(time.Duration(n)*time.Millisecond, time.Millisecond, 0)).Count("s")
		})},
		{1 << 20, streambed.ErrTooLarge, "limit of 1048576", with(func(in stream, n int) {
			streams.SelectKey(in, func(_, _ string) string { return text(n) }).ToTable("s", streams.Changelog())
		})},
		{56 << 20, streambed.ErrTooLarge, "limit of 58720256", with(func(in stream, n int) {
			streams.MapValues(in, func(_, _ string) string { return text(n) }).ToTable("s")
		})},
	} {
		expect.OK(t, limit.try(limit.most))
		expect.Error(t, limit.try(limit.most+1), limit.kind, limit.mention)
	}
}

func TestOnlyItsStoreWritesAChangelog(t *testing.T) {
	changelog := topic[string, string]("app-s-changelog", 1)
	logged := func(in stream) { in.ToTable("s", streams.Changelog()) }
	expect.Error(t, runOnce(t, "app", nil, func(in stream) {
		in.To(changelog)
		logged(in)
	}), streambed.ErrInvalid, "writes to the changelog")
	expect.Error(t, runOnce(t, "app", &streams.Options{OnFailure: streams.DeadLetter, DeadLetterTopic: changelog.Name}, logged),
		streambed.ErrInvalid, "is a changelog")
	err := runOnce(t, "app", nil, func(in stream) {
		in.ToChosen(func(message) streambed.Topic[string, string] { return changelog })
		logged(in)
	})
	if err == nil || !strings.Contains(err.Error(), "app-s-changelog is the changelog") {
		t.Errorf("choosing the changelog gave %v", err)
	}
}
