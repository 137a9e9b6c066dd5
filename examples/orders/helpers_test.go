package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

const tea = `{"email":"ada@example.com","product":"tea","quantity":2}`

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count[T any](t *testing.T, all iter.Seq2[T, error]) (n int) {
	t.Helper()
	for _, err := range all {
		ok(t, err)
		n++
	}
	return n
}

// A mailbox takes all mail but that for domains under ".invalid".
type mailbox struct {
	stopped chan error // gets the result of SendMail

	mu   sync.Mutex
	sent []Mail
}

// startMail sends mail until db is closed.
func startMail(db *streambed.DB) *mailbox {
	b := &mailbox{stopped: make(chan error, 1)}
	go func() { b.stopped <- SendMail(context.Background(), db, b) }()
	return b
}

// all returns what was sent, once every confirmation is sent or dead.
func (b *mailbox) all(t *testing.T, db *streambed.DB) []Mail {
	for {
		if len(b.stopped) > 0 {
			t.Fatal("the mail has stopped")
		}
		g, err := db.DescribeGroup("mailer")
		ok(t, except(streambed.ErrNotFound, err))
		if w := g.Work; w != nil && w.Active && g.Lag() == 0 && w.Waiting+w.Running+w.Retrying == 0 {
			break
		}
		runtime.Gosched()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sent
}

func (b *mailbox) Send(_ context.Context, m Mail) error {
	if strings.HasSuffix(m.To, ".invalid") {
		return consumer.Permanent(errors.New("no such address: " + m.To))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sent = append(b.sent, m)
	return nil
}

// A service is a running shop, and a client of it.
type service struct {
	client
	shop    *Shop
	mailbox *mailbox
	stop    func()
}

func openDir(t *testing.T, dir string) *streambed.DB {
	db, err := streambed.Open(dir, nil)
	ok(t, err)
	return db
}

// serve closes db when the service stops.
func serve(t *testing.T, db *streambed.DB, tables Tables) service {
	shop, err := StartShop(t.Context(), db, tables)
	ok(t, err)
	box := startMail(db)
	serving, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(shop.Handler(serving))
	stop := sync.OnceFunc(func() {
		cancel()
		server.Close()
		ok(t, db.Close())
		ok(t, except(streambed.ErrClosed, <-box.stopped))
	})
	t.Cleanup(stop)
	return service{client{t, server.Client(), server.URL}, shop, box, stop}
}

// sentMail returns what this run of the service has sent, once there is no more to send.
func (s service) sentMail() []Mail {
	ok(s.t, s.shop.app.CatchUp(s.t.Context()))
	return s.mailbox.all(s.t, s.shop.db)
}

type client struct {
	t    *testing.T
	http *http.Client
	url  string
}

type response struct {
	status int
	header http.Header
	body   string
}

// open sends a request such as `POST /customers/ada/orders {...}`, with headers such as "Idempotency-Key: 1".
func (c client) open(line string, headers ...string) (*http.Response, error) {
	parts := strings.SplitN(line+" ", " ", 3)
	request, err := http.NewRequestWithContext(c.t.Context(), parts[0], c.url+parts[1], strings.NewReader(strings.TrimSpace(parts[2])))
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		request.Header.Set(key, value)
	}
	return c.http.Do(request)
}

// do may be called from any goroutine.
func (c client) do(line string, headers ...string) response {
	r, err := c.open(line, headers...)
	if err != nil {
		c.t.Error(err)
		return response{}
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		c.t.Error(err)
	}
	return response{r.StatusCode, r.Header, strings.TrimSpace(string(body))}
}

func (c client) want(status int, line string, headers ...string) response {
	c.t.Helper()
	r := c.do(line, headers...)
	if r.status != status {
		c.t.Fatalf("%.100s: got %d %s, want %d", line, r.status, r.body, status)
	}
	return r
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	ok(t, json.Unmarshal([]byte(text), &v))
	return v
}

func (c client) place(customer, key, body string) Order {
	c.t.Helper()
	return decode[Order](c.t, c.want(201, "POST /customers/"+customer+"/orders "+body, "Idempotency-Key: "+key).body)
}

func (c client) cancel(customer string, o Order) Order {
	c.t.Helper()
	return decode[Order](c.t, c.want(200, "POST /customers/"+customer+"/orders/"+o.ID+"/cancel").body)
}

func (c client) page(customer, query string) orderPage {
	c.t.Helper()
	return decode[orderPage](c.t, c.want(200, "GET /customers/"+customer+"/orders?"+query).body)
}

func (c client) wantSold(product string, units int64) {
	c.t.Helper()
	if got := decode[map[string]int64](c.t, c.want(200, "GET /products/"+product).body)["sold"]; got != units {
		c.t.Errorf("%d of %s are sold, want %d", got, product, units)
	}
}

// An eventStream keeps a copy of a customer's orders, as a page would.
type eventStream struct {
	t      *testing.T
	lines  *bufio.Scanner
	orders map[string]Order
	lastID string
}

func (c client) watch(customer, lastID string) *eventStream {
	c.t.Helper()
	r, err := c.open("GET /customers/"+customer+"/events", "Last-Event-ID: "+lastID)
	ok(c.t, err)
	c.t.Cleanup(func() { r.Body.Close() })
	if kind := r.Header.Get("Content-Type"); r.StatusCode != 200 || kind != "text/event-stream" {
		c.t.Fatalf("the events came with status %d, as %s", r.StatusCode, kind)
	}
	return &eventStream{t: c.t, lines: bufio.NewScanner(r.Body), orders: map[string]Order{}}
}

// next waits for an event, and applies it.
func (e *eventStream) next() (kind string, o Order) {
	e.t.Helper()
	field := func(prefix string) string {
		e.t.Helper()
		if !e.lines.Scan() || !strings.HasPrefix(e.lines.Text(), prefix) {
			e.t.Fatalf("got the line %q and the error %v, want %q", e.lines.Text(), e.lines.Err(), prefix)
		}
		return e.lines.Text()[len(prefix):]
	}
	kind, e.lastID, o = field("event: "), field("id: "), decode[Order](e.t, field("data: "))
	if extra := field(""); extra != "" {
		e.t.Fatalf("an event goes on with %q", extra)
	}
	switch kind {
	case "order":
		e.orders[o.ID] = o
	case "deleted":
		delete(e.orders, o.ID)
	case "reset":
		clear(e.orders)
	}
	return kind, o
}

func (e *eventStream) want(kind string, o Order) {
	e.t.Helper()
	gotKind, got := e.next()
	for gotKind == "current" && kind != "current" {
		gotKind, got = e.next()
	}
	if gotKind != kind || got != o {
		e.t.Fatalf("got the event %s %+v, want %s %+v", gotKind, got, kind, o)
	}
}

// await applies events until the copy has an order.
func (e *eventStream) await(o Order) {
	e.t.Helper()
	for e.orders[o.ID] != o {
		e.next()
	}
}
