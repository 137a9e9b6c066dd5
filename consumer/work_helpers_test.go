package consumer_test

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

type (
	textRecord  = streambed.Record[string, string]
	textHandler = func(context.Context, *streambed.Tx, textRecord) error
)

var (
	letters = textTopic{Name: "g-dead-letters"}

	errDown = errors.New("the server is down")
)

// A testWorker runs group g on events in a synctest bubble. It copies each record to results
// before it calls the test's handler, so results shows which attempts were committed.
type testWorker struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  chan error

	mu    sync.Mutex
	calls []string
}

// startWork returns once the worker has done what it can. A nil handler succeeds.
func startWork(t *testing.T, db *streambed.DB, opts *consumer.WorkOptions, handle textHandler) *testWorker {
	ctx, cancel := context.WithCancel(t.Context())
	w := &testWorker{t: t, cancel: cancel, ended: make(chan error, 1)}
	go func() {
		w.ended <- consumer.Work(ctx, db, events(0), "g", func(ctx context.Context, tx *streambed.Tx, r textRecord) error {
			w.mu.Lock()
			w.calls = append(w.calls, r.Value)
			w.mu.Unlock()
			if err := results.Append(tx, r.Key, r.Value); err != nil || handle == nil {
				return err
			}
			return handle(ctx, tx, r)
		}, opts)
	}()
	synctest.Wait()
	return w
}

func (w *testWorker) stop() {
	w.t.Helper()
	w.cancel()
	expect.Error(w.t, <-w.ended, context.Canceled)
}

// wantCalls checks the values that the handler has been given since it was last called.
func (w *testWorker) wantCalls(values string) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	expect.Equal(w.t, strings.Join(w.calls, " "), values, "the calls")
	w.calls = nil
}

// failing returns a handler that fails with err for one value.
func failing(value string, err error) textHandler {
	return func(_ context.Context, _ *streambed.Tx, r textRecord) error {
		if r.Value == value {
			return err
		}
		return nil
	}
}

func every(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

// serial are options with which the order of the calls is certain, and a failure holds its key up for an hour.
func serial() *consumer.WorkOptions {
	return &consumer.WorkOptions{Concurrency: 1, Backoff: every(time.Hour)}
}

// enqueue commits a record for each word, whose first letter is its key.
func enqueue(t *testing.T, db *streambed.DB, values string) {
	t.Helper()
	var messages []message
	for value := range strings.FieldsSeq(values) {
		messages = append(messages, message{Key: value[:1], Value: value})
	}
	send(t, db, messages...)
	synctest.Wait()
}

func recordsOf(t *testing.T, db *streambed.DB, topic textTopic) (records []textRecord) {
	t.Helper()
	for r, err := range topic.ScanAll(t.Context(), db) {
		if errors.Is(err, streambed.ErrNotFound) {
			break
		}
		expect.OK(t, err)
		records = append(records, r)
	}
	return records
}

func wantValues(t *testing.T, db *streambed.DB, topic textTopic, want string) {
	t.Helper()
	synctest.Wait()
	var values []string
	for _, r := range recordsOf(t, db, topic) {
		values = append(values, r.Value)
	}
	expect.Equal(t, strings.Join(values, " "), want, topic.Name)
}

type figures struct{ waiting, running, retrying, dead int64 }

func wantFigures(t *testing.T, db *streambed.DB, want figures) {
	t.Helper()
	synctest.Wait()
	stats, err := db.Stats()
	expect.OK(t, err)
	s := stats.Groups[0].Work
	expect.Equal(t, figures{s.Waiting, s.Running, s.Retrying, s.Dead}, want)
}

// header returns the value of a record's last header with a name.
func header(r textRecord, name string) (value string) {
	for _, h := range r.Headers {
		if h.Key == name {
			value = string(h.Value)
		}
	}
	return cmp.Or(value, "none")
}
