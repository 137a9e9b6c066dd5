package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed/streams"
)

const (
	maxBodyBytes = 8 << 10
	writeTimeout = 30 * time.Second
)

// Handler returns the shop's HTTP interface. Its event streams and erasures end when serving does.
func (s *Shop) Handler(serving context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /customers/{customer}/orders", forCustomer(s.postOrder))
	mux.Handle("GET /customers/{customer}/orders", forCustomer(s.getOrders))
	mux.Handle("GET /customers/{customer}/orders/{id}", forCustomer(s.getOrder))
	mux.Handle("POST /customers/{customer}/orders/{id}/cancel", forCustomer(s.cancelOrder))
	mux.Handle("GET /customers/{customer}/events", until(serving, forCustomer(s.getEvents)))
	mux.Handle("DELETE /customers/{customer}", forCustomer(func(w http.ResponseWriter, _ *http.Request, customer string) error {
		return s.deleteCustomer(serving, w, customer) // goes on if the client hangs up
	}))
	mux.Handle("GET /products/{product}", handler(s.getProduct))
	return http.NewCrossOriginProtection().Handler(mux)
}

// forCustomer is where a real shop would check who is calling.
func forCustomer(serve func(w http.ResponseWriter, r *http.Request, customer string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		customer := r.PathValue("customer")
		if err := checkName("the customer", customer); err != nil {
			return err
		}
		return serve(w, r, customer)
	}
}

func (s *Shop) postOrder(w http.ResponseWriter, r *http.Request, customer string) error {
	request, err := readRequest(w, r)
	if err != nil {
		return err
	}
	key := r.Header.Get("Idempotency-Key")
	hasKey := require(key != "" && len(key) <= 255, "the header Idempotency-Key must have 1 to 255 bytes")
	if err := errors.Join(hasKey, request.check()); err != nil {
		return err
	}
	order, err := s.Place(r.Context(), customer, key, request)
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/customers/"+customer+"/orders/"+order.ID)
	return reply(w, http.StatusCreated, order)
}

func readRequest(w http.ResponseWriter, r *http.Request) (request Request, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&request)
	}
	if err != nil {
		return request, fmt.Errorf("%w: cannot read the order: %w", errBadRequest, err)
	}
	return request, require(json.Valid(body) && utf8.Valid(body), "the body must be one JSON object, in UTF-8")
}

type orderPage struct {
	Orders []Order `json:"orders"`
	// Next is the parameter "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

func (s *Shop) getOrders(w http.ResponseWriter, r *http.Request, customer string) error {
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), "20"))
	if err := require(err == nil && limit >= 1 && limit <= 100, `"limit" must be from 1 to 100`); err != nil {
		return err
	}
	page, err := s.Page(customer, limit, r.FormValue("after"))
	if err != nil {
		return err
	}
	body := orderPage{Orders: []Order{}, Next: page.Next}
	for _, row := range page.Rows {
		body.Orders = append(body.Orders, row.Value)
	}
	return reply(w, http.StatusOK, body)
}

func (s *Shop) getOrder(w http.ResponseWriter, r *http.Request, customer string) error {
	return replyOrder(w, r, customer, s.Order)
}

func (s *Shop) cancelOrder(w http.ResponseWriter, r *http.Request, customer string) error {
	return replyOrder(w, r, customer, func(key OrderKey) (Order, error) { return s.Cancel(r.Context(), key) })
}

// replyOrder answers with what act gives for the order in the path.
func replyOrder(w http.ResponseWriter, r *http.Request, customer string, act func(OrderKey) (Order, error)) error {
	id := r.PathValue("id")
	if !name.MatchString(id) {
		return errNoOrder
	}
	order, err := act(OrderKey{customer, id})
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, order)
}

func (s *Shop) deleteCustomer(ctx context.Context, w http.ResponseWriter, customer string) error {
	receipt, err := s.Erase(ctx, customer)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, receipt)
}

func (s *Shop) getProduct(w http.ResponseWriter, r *http.Request) error {
	product := r.PathValue("product")
	if err := checkName("the product", product); err != nil {
		return err
	}
	units, err := s.Sold(product)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string]int64{"sold": units})
}

func reply[T any](w http.ResponseWriter, status int, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = send(w, string(data)+"\n") // fails only if the client has gone
	return nil
}

// send bounds the wait for a slow client. A server's WriteTimeout would also cut an event stream short.
func send(w http.ResponseWriter, text string) error {
	c := http.NewResponseController(w)
	err := c.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, writeErr := io.WriteString(w, text)
	return errors.Join(err, writeErr, c.Flush(), c.SetWriteDeadline(time.Time{}))
}

// A handler returns its error, and ServeHTTP turns that into a reply.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
	case tooLarge:
		http.Error(w, fmt.Sprintf("the body must be at most %d bytes", maxBodyBytes), http.StatusRequestEntityTooLarge)
	case errors.Is(err, errBadRequest):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, streams.ErrCursor):
		http.Error(w, `"after" is not a cursor of this list; begin again without it`, http.StatusBadRequest)
	case errors.Is(err, errNoOrder):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errKeyReused):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case errors.Is(err, streams.ErrBackfilling):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "this is still being computed; try again soon", http.StatusServiceUnavailable)
	case errors.Is(err, context.Canceled):
		http.Error(w, "the request was cancelled", http.StatusServiceUnavailable)
	default:
		slog.Error("request failed", "route", r.Pattern, "error", err) // the path would name the customer
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}
