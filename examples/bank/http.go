package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"strings"

	"github.com/streambed/streambed"
)

// Handler returns the bank's HTTP interface.
func (b Bank) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /accounts/{id}", handler(b.getAccount))
	mux.Handle("GET /accounts/{id}/statement", handler(b.getStatement))
	mux.Handle("GET /dead-letters", handler(b.getDeadLetters))
	mux.Handle("PUT /accounts/{id}", b.command(http.StatusCreated, openAccount))
	mux.Handle("POST /accounts/{id}/deposits", b.command(http.StatusOK, deposit))
	mux.Handle("POST /accounts/{id}/withdrawals", b.command(http.StatusOK, withdraw))
	mux.Handle("POST /accounts/{id}/transfers", b.command(http.StatusOK, transfer))
	return http.NewCrossOriginProtection().Handler(mux)
}

// An order is the body of a request that changes an account.
type order struct {
	Owner string `json:"owner"`
	Cents int64  `json:"cents"`
	To    string `json:"to"`
}

var errBadOrder = errors.New("bad request")

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s", errBadOrder, problem)
}

func (o order) checkCents() error {
	return require(0 < o.Cents && o.Cents <= maxCents, `"cents" must be from 1 to 10^15`)
}

func openAccount(id string, o order) ([]Entry, error) {
	return []Entry{{ID: id, Event: opened{o.Owner}}}, require(o.Owner != "", `"owner" is missing`)
}

func deposit(id string, o order) ([]Entry, error) {
	return []Entry{{ID: id, Event: deposited{o.Cents}}}, o.checkCents()
}

func withdraw(id string, o order) ([]Entry, error) {
	return []Entry{{ID: id, Event: withdrawn{o.Cents}}}, o.checkCents()
}

func transfer(id string, o order) ([]Entry, error) {
	return []Entry{{ID: id, Event: sent{o.Cents, o.To}}, {ID: o.To, Event: received{o.Cents, id}}},
		errors.Join(o.checkCents(), require(o.To != "" && o.To != id, `"to" must name another account`))
}

// command posts the entries that plan makes of a request. The first must be for
// the account in the path, which If-Match and the response are about.
func (b Bank) command(status int, plan func(id string, o order) ([]Entry, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var o order
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10)).Decode(&o); err != nil {
			return fmt.Errorf("%w: %w", errBadOrder, err)
		}
		entries, err := plan(r.PathValue("id"), o)
		if err != nil {
			return err
		}
		entries[0].If = ifMatch(r)
		accounts, err := b.Post(r.Context(), entries...)
		if err != nil {
			return err
		}
		replyAccount(w, status, accounts[0])
		return nil
	}
}

func etag(v streambed.Version) string { return fmt.Sprintf(`"%d"`, v) }

// ifMatch returns the request's condition on the version, or nil if it has none.
func ifMatch(r *http.Request) func(streambed.Version) bool {
	headers := r.Header.Values("If-Match")
	if len(headers) == 0 {
		return nil
	}
	return func(v streambed.Version) bool {
		for tag := range strings.SplitSeq(strings.Join(headers, ","), ",") {
			tag = strings.TrimSpace(tag)
			if tag == "*" || tag == etag(v) {
				return v != 0
			}
		}
		return false
	}
}

func (b Bank) getAccount(w http.ResponseWriter, r *http.Request) error {
	account, err := b.Account(r.Context(), r.PathValue("id"))
	if err == nil {
		replyAccount(w, http.StatusOK, account)
	}
	return err
}

type statementLine struct {
	Event string `json:"event"`
	Cents int64  `json:"cents"` // the balance after it
}

func (b Bank) getStatement(w http.ResponseWriter, r *http.Request) error {
	history, err := values(events.History(r.Context(), b.db, r.PathValue("id")))
	if err != nil {
		return err
	}
	if len(history) == 0 {
		return errNoAccount
	}
	var account Account
	var lines []statementLine
	for _, event := range history {
		account = account.after(event)
		lines = append(lines, statementLine{event.String(), account.Cents})
	}
	reply(w, http.StatusOK, lines)
	return nil
}

func (b Bank) getDeadLetters(w http.ResponseWriter, r *http.Request) error {
	letters := []DeadLetter{}
	for record, err := range deadLetters.ScanAll(r.Context(), b.db) {
		if errors.Is(err, streambed.ErrNotFound) { // there has been none yet
			break
		}
		if err != nil {
			return err
		}
		letters = append(letters, deadLetterOf(record))
	}
	reply(w, http.StatusOK, letters)
	return nil
}

func values[V any](records iter.Seq2[streambed.Record[string, V], error]) ([]V, error) {
	all := []V{}
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		all = append(all, record.Value)
	}
	return all, nil
}

func replyAccount(w http.ResponseWriter, status int, a Account) {
	w.Header().Set("ETag", etag(a.Version))
	reply(w, status, a)
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// A handler returns its error, and ServeHTTP turns that into a reply.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		http.Error(w, "the request was cancelled", http.StatusServiceUnavailable)
	case errors.Is(err, errBadOrder):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errNoAccount):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errChanged):
		http.Error(w, err.Error(), http.StatusPreconditionFailed)
	case errors.Is(err, errExists), errors.Is(err, errOverdrawn), errors.Is(err, errFull):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		slog.Error("request failed", "path", r.URL.Path, "error", err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}
