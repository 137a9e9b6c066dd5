package topiclog

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
	"github.com/streambed/streambed/log"
)

func newLog(t testing.TB) *Log {
	t.Helper()
	s, err := store.Open("", store.Options{Memory: true, Clock: &clock.System{}, Logger: slog.New(slog.DiscardHandler)})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, s.Close()) })
	l, err := Open(s)
	expect.OK(t, err)
	return l
}

func declare(t testing.TB, l *Log, name string, config log.Config) *Topic {
	t.Helper()
	topic, err := l.Declare(t.Context(), Declaration{Name: name, Config: config})
	expect.OK(t, err)
	return topic
}

// keyless returns a sealed append of n records to the first partition.
func keyless(topic *Topic, n int) *Append {
	a := topic.NewAppend()
	for range n {
		a.Add(0, &log.Entry{Value: []byte("value")})
	}
	a.Seal()
	return a
}

func TestDeclarations(t *testing.T) {
	l := newLog(t)
	topic, err := l.Declare(t.Context(), Declaration{Name: "t", Config: log.Config{Partitions: 4, RetainBytes: 9}, KeyCodec: "k1", ValueCodec: "v1"})
	expect.OK(t, err)
	changed := wake.New()
	defer l.Watch(changed, "t")()
	for _, config := range []log.Config{{}, {Partitions: 2}, {Partitions: 4, RetainBytes: 9}} {
		same, err := l.Declare(t.Context(), Declaration{Name: "t", Config: config, KeyCodec: "bytes", ValueCodec: "bytes"})
		if err != nil || same != topic {
			t.Errorf("%+v did not give the same topic: %v", config, err)
		}
	}
	for _, config := range []log.Config{{Partitions: 5}, {Compact: true, RetainFor: time.Minute}, {IndexKeys: true}} {
		_, err := l.Declare(t.Context(), Declaration{Name: "t", Config: config, Reads: true})
		expect.Error(t, err, errs.Invalid)
	}
	if len(changed) > 0 {
		t.Error("a declaration with nothing to change was committed")
	}
	got := declare(t, l, "t", log.Config{RetainFor: time.Hour}).Config()
	if got.RetainFor != time.Hour || got.RetainBytes != 9 || got.Partitions != 4 || len(changed) == 0 {
		t.Errorf("after retention was declared, the settings are %+v", got)
	}
	if key, value := topic.Codecs(); key != "k1" || value != "v1" {
		t.Errorf("the codecs are %s and %s, want the first writer's", key, value)
	}
}

func TestAdmit(t *testing.T) {
	topic := declare(t, newLog(t), "t", log.Config{Compact: true, MaxRecordBytes: 4})
	key := []byte("k")
	expect.OK(t, topic.Admit(0, &log.Entry{Key: key, Value: []byte("abc")}))
	expect.OK(t, topic.Admit(0, &log.Entry{Key: []byte{}}))
	expect.Error(t, topic.Admit(0, &log.Entry{Key: key, Value: []byte("abcd")}), errs.TooLarge)
	expect.Error(t, topic.Admit(0, &log.Entry{Key: key, Headers: make([]log.Header, maxHeaders+1)}), errs.TooLarge)
	expect.Error(t, topic.Admit(0, &log.Entry{}), errs.Invalid)
	expect.Error(t, topic.Admit(1, &log.Entry{Key: key}), errs.Invalid)
}

func TestARefusedCommitUsesNoOffsets(t *testing.T) {
	l := newLog(t)
	a := declare(t, l, "a", log.Config{})
	b := declare(t, l, "b", log.Config{})
	good := keyless(a, 2)
	stale := keyless(b, 1)
	expect.OK(t, l.Configure(t.Context(), "b", func(c *log.Config) { c.Compact = true }))
	expect.Error(t, l.store.Commit(t.Context(), good, stale), errs.Invalid)
	expect.OK(t, l.store.Commit(t.Context(), good, keyless(a, 1)))
	expect.OK(t, l.store.Commit(t.Context(), keyless(a, 1)))

	cut := l.AllBounds(a, nil, b)
	if cut[0][0].End != 4 || cut[1] != nil || cut[2][0] != (log.Bounds{}) {
		t.Errorf("the bounds are %+v", cut)
	}
	r, err := a.NewReader(0, 0)
	expect.OK(t, err)
	var commits []uint64
	for _, end := range []int64{1, 1, 4} { // the first is mid-batch
		for {
			record, err := r.Next(end)
			expect.OK(t, err)
			if record == nil {
				break
			}
			commits = append(commits, record.Seq.Commit-b.ID())
		}
		if r.Offset() != end {
			t.Errorf("the reader stopped at %d, want %d", r.Offset(), end)
		}
	}
	if want := []uint64{2, 2, 2, 3}; !slices.Equal(commits, want) {
		t.Errorf("the records are of commits %v, want %v", commits, want)
	}
}

func TestHandlesOfADeletedTopicDoNotReachItsSuccessor(t *testing.T) {
	l := newLog(t)
	old := declare(t, l, "t", log.Config{})
	expect.OK(t, l.store.Commit(t.Context(), keyless(old, 3)))
	pending := keyless(old, 1)
	r, err := old.NewReader(0, 0)
	expect.OK(t, err)
	_, err = r.Next(3)
	expect.OK(t, err)

	expect.OK(t, l.store.Commit(t.Context(), old.Deletion()))
	successor := declare(t, l, "t", log.Config{})
	_, err = r.Next(3)
	expect.Error(t, err, errs.NotFound)
	expect.Error(t, l.store.Commit(t.Context(), pending), errs.NotFound)
	expect.Error(t, l.store.Commit(t.Context(), old.Deletion()), errs.NotFound)
	if bounds, err := successor.Bounds(0); err != nil || bounds != (log.Bounds{}) || successor.ID() == old.ID() {
		t.Errorf("the successor has id %d and bounds %+v (%v)", successor.ID(), bounds, err)
	}
	for _, space := range keyspace.TopicSpaces {
		expect.OK(t, store.ScanPrefix(l.store, space.Topic(old.ID()), func(key, _ []byte) error {
			t.Errorf("key %x outlived its topic", key)
			return nil
		}))
	}
}

// A commit that finds the disk full is checked again, after others have had their turn.
func TestAnAppendThatIsCheckedAgainUndoesNoSetting(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{})
	writer := &Declaration{Name: "t", Types: Types{Value: shape.Of(codec.String())}}
	typed := func() *Append {
		a := keyless(topic, 1)
		expect.OK(t, a.AddWriter(writer))
		return a
	}
	refused := typed()
	noSpace := store.Funcs{OnCheck: func(*store.Writer) error { return errs.TooLarge }}
	expect.Error(t, l.store.Commit(t.Context(), refused, noSpace), errs.TooLarge)
	expect.OK(t, l.store.Commit(t.Context(), typed()))
	expect.OK(t, l.Configure(t.Context(), "t", func(c *log.Config) { c.Partitions = 3 }))
	expect.OK(t, l.store.Commit(t.Context(), refused))
	expect.Equal(t, topic.Partitions(), 3)
}
