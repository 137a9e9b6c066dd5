package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/wake"
)

// These are on the system's clock: they are about the client, not the database.
const (
	tailPause        = 200 * time.Millisecond
	tailWriteTimeout = 30 * time.Second
)

// A tailEvent has the newest records since the event before, newest first: as
// records for a program, or as a table's rows for the page.
type tailEvent struct {
	Records []record `json:"records,omitzero"`
	Rows    string   `json:"rows,omitempty"`
	// Skipped counts the offsets that were passed over to keep up.
	Skipped int64 `json:"skipped"`
}

// tail sends server-sent events until the client, the topic or the database goes.
// However fast the topic grows, it does one page's work for each pause.
func (c *console) tail(w http.ResponseWriter, r *request) error {
	s, err := c.selection(r)
	if err != nil {
		return err
	}
	limit, err := r.limit(defaultLimit)
	if err != nil {
		return err
	}
	seen := s.end()
	if after := cmp.Or(r.Header.Get("Last-Event-ID"), r.query.Get("after")); after != "" {
		if seen, err = s.parseCursor(after); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	if r.Method == http.MethodHead {
		return nil
	}
	if err := c.follow(w, r, s, seen, limit); r.Context().Err() == nil {
		_ = sendEvent(w, "event: end", failureOf(err)) // the stream ends either way
	}
	return nil
}

// follow returns why it has ended.
func (c *console) follow(w http.ResponseWriter, r *request, s *selection, seen cursor, limit int) error {
	grown := wake.New()
	defer c.engine.Log().Watch(grown, s.topic.Name())()
	for first := true; ; first = false {
		s.refresh(c.engine.Log())
		seen = append(seen, make(cursor, len(s.bounds)-len(seen))...) // partitions may have been added
		event, err := s.since(r, s.at(func(i int) int64 { return seen[i] }), limit)
		if err = cmp.Or(s.topic.Err(), err); err != nil {
			return err
		}
		seen = s.end()
		if first || len(event.Records) > 0 || event.Rows != "" || event.Skipped > 0 {
			if err := sendEvent(w, "id: "+seen.String(), event); err != nil {
				return err
			}
		}
		if err := await(r.Context(), c.closing, time.After(tailPause)); err != nil {
			return err
		}
		if err := await(r.Context(), c.closing, grown); err != nil {
			return err
		}
	}
}

func await[T any](ctx context.Context, closing <-chan struct{}, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-closing:
		return errs.DatabaseClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *selection) since(r *request, seen cursor, limit int) (event tailEvent, err error) {
	w, err := s.walk(r.Context(), s.end(), seen, true, limit)
	if err != nil {
		return event, err
	}
	if w.more {
		event.Skipped = w.reached.distance(seen)
	}
	records, err := s.fetch(w.found)
	slices.Reverse(records)
	if r.json || err != nil || len(records) == 0 {
		event.Records = records
		return event, err
	}
	rows, err := execute("record-rows", records)
	event.Rows = string(rows)
	return event, err
}

func sendEvent[T tailEvent | failure](w http.ResponseWriter, field string, data T) error {
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	// A deadline holds only while writing, so a client that has stopped reading is
	// dropped and a quiet topic is not. Not every ResponseWriter has deadlines.
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(tailWriteTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprintf(w, "%s\ndata: %s\n\n", field, line); err != nil {
		return err
	}
	return control.Flush()
}
