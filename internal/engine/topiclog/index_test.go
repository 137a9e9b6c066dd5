package topiclog

import (
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// oneByteKeys returns a sealed append of a record for each byte of keys.
func oneByteKeys(topic *Topic, keys string) *Append {
	a := topic.NewAppend()
	for _, key := range []byte(keys) {
		a.Add(0, &log.Entry{Key: []byte{key}, Value: []byte("value")})
	}
	a.Seal()
	return a
}

func wantIndexed(t *testing.T, topic *Topic, key string, want ...int64) {
	t.Helper()
	var got, latest []int64
	expect.OK(t, topic.History(t.Context(), []byte(key), 0, func(r *log.Record) bool {
		got = append(got, r.Offset)
		return true
	}))
	expect.OK(t, topic.Latest(t.Context(), []byte(key), func(r *log.Record) { latest = append(latest, r.Offset) }))
	if !slices.Equal(got, want) || !slices.Equal(latest, want[max(len(want)-1, 0):]) {
		t.Errorf("key %q has the offsets %v and the latest %v, want %v", key, got, latest, want)
	}
}

func TestAnAcceptedRecordCountsForExpectButNotForReaders(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{IndexKeys: true})
	expect.OK(t, l.store.Commit(t.Context(), oneByteKeys(topic, "aba")))
	accepted, err := l.store.Submit(t.Context(), oneByteKeys(topic, "ca"))
	expect.OK(t, err)
	wantIndexed(t, topic, "a", 0, 2)
	wantIndexed(t, topic, "c")
	for version, want := range map[int64]error{0: errs.Conflict, 3: errs.Conflict, 5: nil} {
		op, err := topic.Expect([]byte("a"), version)
		expect.OK(t, err)
		expect.Error(t, op.Check(&store.Writer{}), want)
	}
	expect.OK(t, accepted.Wait())
	wantIndexed(t, topic, "a", 0, 2, 4)
	wantIndexed(t, topic, "c", 3)
}

func TestTopicsDoNotShareAnIndex(t *testing.T) {
	l := newLog(t)
	first := declare(t, l, "first", log.Config{IndexKeys: true})
	second := declare(t, l, "second", log.Config{IndexKeys: true})
	expect.OK(t, l.store.Commit(t.Context(), oneByteKeys(first, "ab"), oneByteKeys(second, "ba")))
	wantIndexed(t, first, "a", 0)
	op, err := first.Expect([]byte("a"), 0)
	expect.OK(t, err)
	expect.OK(t, l.store.Commit(t.Context(), first.Deletion()))
	expect.Error(t, l.store.Commit(t.Context(), op), errs.NotFound)
	wantIndexed(t, second, "a", 1)
}

func TestHistoryStopsWhenTold(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{IndexKeys: true})
	expect.OK(t, l.store.Commit(t.Context(), oneByteKeys(topic, "aaaa")))
	visits := 0
	expect.OK(t, topic.History(t.Context(), []byte("a"), 0, func(*log.Record) bool { visits++; return visits < 2 }))
	if visits != 2 {
		t.Errorf("got %d visits, want 2", visits)
	}
}
