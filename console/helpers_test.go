package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

type note = streambed.Message[string, string]

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A rig is a console on a database of its own.
type rig struct {
	t       testing.TB
	db      *streambed.DB
	clock   *streambedtest.Clock
	handler http.Handler
}

func newRig(t testing.TB) *rig {
	clock := streambedtest.NewClock(epoch)
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	return &rig{t, db, clock, New(db, nil)}
}

func (r *rig) create(topic string, config streambed.TopicConfig) {
	r.t.Helper()
	expect.OK(r.t, r.db.CreateTopic(r.t.Context(), topic, config))
}

// write makes one commit.
func (r *rig) write(topic string, notes ...note) {
	r.t.Helper()
	expect.OK(r.t, r.db.Update(r.t.Context(), func(tx *streambed.Tx) (err error) {
		for i := 0; i < len(notes) && err == nil; i++ {
			_, err = streambed.Topic[string, string]{Name: topic}.Write(tx, notes[i])
		}
		return err
	}))
}

func (r *rig) do(method, address string) *httptest.ResponseRecorder {
	return local.ask(r.handler, method, address)
}

// get wants status 200, and a body with each of the parts.
func (r *rig) get(address string, parts ...string) string {
	r.t.Helper()
	w := r.do(http.MethodGet, address)
	body := w.Body.String()
	if w.Code != http.StatusOK {
		r.t.Fatalf("%s: status %d: %.2000s", address, w.Code, body)
	}
	for _, part := range parts {
		if !strings.Contains(body, part) {
			r.t.Errorf("%s lacks %s in\n%.5000s", address, part, body)
		}
	}
	return body
}

func decode[V any](r *rig, address string) (v V) {
	r.t.Helper()
	expect.OK(r.t, json.Unmarshal([]byte(r.get(address)), &v))
	return v
}
