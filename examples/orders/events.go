package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// getEvents sends a customer's orders, and then their changes, as server-sent events:
//
//	order    an order as it is now
//	deleted  the id of an order that is gone
//	current  all the orders so far have been sent
//	reset    forget all orders, since those that are left come again
//
// A browser that reconnects sends the last event's id, and goes on from there.
func (s *Shop) getEvents(w http.ResponseWriter, r *http.Request, customer string) error {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return nil
	}
	err := s.sendChanges(r.Context(), w, customer, r.Header.Get("Last-Event-ID"))
	// A browser would give up on a 400, so a bad cursor starts afresh, as an old one does.
	for errors.Is(err, streams.ErrCursor) || errors.Is(err, streambed.ErrTrimmed) {
		err = sendEvent(w, "reset", "", struct{}{})
		if err == nil {
			err = s.sendChanges(r.Context(), w, customer, "")
		}
	}
	if r.Context().Err() == nil {
		slog.Warn("an event stream has ended", "error", err)
	}
	return nil // the status has been sent
}

func (s *Shop) sendChanges(ctx context.Context, w http.ResponseWriter, customer, after string) error {
	if err := send(w, ""); err != nil { // the headers, as there may be no event for long
		return err
	}
	for change, err := range s.Watch(ctx, customer, after) {
		switch {
		case err != nil:
		case change.Bookmark:
			err = sendEvent(w, "current", change.Cursor, struct{}{})
		case change.Deleted:
			err = sendEvent(w, "deleted", change.Cursor, map[string]string{"id": change.Key.ID})
		default:
			err = sendEvent(w, "order", change.Cursor, change.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sendEvent relies on JSON to escape line breaks, so that no customer's text can end an event.
func sendEvent[T any](w http.ResponseWriter, kind, id string, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return send(w, "event: "+kind+"\nid: "+id+"\ndata: "+string(data)+"\n\n")
}

// until cancels a handler's requests when ctx ends. A server's Shutdown would wait for an event stream for ever.
func until(ctx context.Context, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		stop := context.AfterFunc(ctx, cancel)
		defer stop()
		h.ServeHTTP(w, r.WithContext(request))
	})
}
