package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/streambed/streambed/admin"
)

// These go by the system's clock, since they concern the client and not the database.
const (
	tailInterval     = 200 * time.Millisecond
	tailWriteTimeout = 30 * time.Second
)

// A tailEvent has the newest records since the event before, newest first. A program
// gets them in Records, and the page gets them as a table's Rows.
type tailEvent struct {
	Records []admin.Record `json:"records,omitzero"`
	Rows    string         `json:"rows,omitempty"`
	Count   int            `json:"count"`
	// Skipped counts the offsets that were passed over to keep up, and Older leads to them.
	Skipped int64  `json:"skipped"`
	Older   string `json:"older,omitempty"`
	// Here is the address of the page that begins with these records.
	Here string `json:"here,omitempty"`
}

// tail sends server-sent events until the client, the topic or the database goes.
// However fast the topic grows, it does one page's work in each tailInterval.
func (c *console) tail(w http.ResponseWriter, r *request) error {
	q, err := c.tailQuery(r)
	if err != nil {
		return err
	}
	begun := false
	for page, err := range c.service.Tail(r.Context(), q) {
		if err != nil && !begun {
			return err
		}
		if !begun {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
			begun = true
		}
		if r.Method == http.MethodHead {
			break
		}
		if err == nil {
			err = sendPage(w, r, page)
		}
		if err != nil {
			_ = sendEvent(w, "event: end", failureOf(err)) // the client may be gone, and the stream ends either way
			break
		}
		select {
		case <-time.After(tailInterval):
		case <-r.Context().Done():
			return nil
		}
	}
	return nil
}

func (c *console) tailQuery(r *request) (admin.TailQuery, error) {
	t, err := c.findTopic(r, "topic")
	if err != nil {
		return admin.TailQuery{}, err
	}
	selection, badSelection := r.selection(t)
	limit, badLimit := r.limit(defaultLimit)
	after, badAfter := parseSeq(cmp.Or(r.Header.Get("Last-Event-ID"), r.query.Get("after")))
	return admin.TailQuery{Selection: selection, After: after, Limit: limit}, cmp.Or(badSelection, badLimit, badAfter)
}

func sendPage(w http.ResponseWriter, r *request, page admin.RecordPage) error {
	slices.Reverse(page.Records)
	event := tailEvent{Records: page.Records, Count: len(page.Records), Skipped: page.OlderOffsets}
	if page.Older != nil {
		event.Older = r.listLink("records", "before", page.Older.String())
	}
	if len(page.Records) > 0 {
		event.Here = r.listLink("records", "before", page.End.String())
	}
	if !r.json {
		rows, err := execute("tail-rows", event)
		if err != nil {
			return err
		}
		event.Rows = string(rows)
		event.Records = nil
	}
	return sendEvent(w, "id: "+page.Last.String(), event)
}

// sendEvent writes one server-sent event, which has one more field before its data.
func sendEvent[T tailEvent | failure](w http.ResponseWriter, field string, data T) error {
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	// The deadline holds only while writing. So a client that has stopped reading is
	// dropped, and one that waits on a quiet topic is not. Not every ResponseWriter has deadlines.
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(tailWriteTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprintf(w, "%s\ndata: %s\n\n", field, line); err != nil {
		return err
	}
	return control.Flush()
}
