package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed/streambedtest"
)

func TestRetriesGiveOneOrderAndOneMail(t *testing.T) {
	dir := t.TempDir()
	s := serve(t, openDir(t, dir), NewTables())
	const post, key = "POST /customers/ada/orders " + tea, "Idempotency-Key: k"
	responses := make([]response, 16)
	var running sync.WaitGroup
	for i := range responses {
		running.Go(func() {
			responses[i] = s.do(post, key)
			if read := s.do("GET " + responses[i].header.Get("Location")); read.body != responses[i].body {
				t.Errorf("placed %s, and then read %s", responses[i].body, read.body)
			}
		})
	}
	running.Wait()
	first := responses[0].body
	for _, r := range responses {
		if r.status != 201 || r.body != first {
			t.Errorf("one client got %s, and another %d %s", first, r.status, r.body)
		}
	}
	order := decode[Order](t, first)
	want := Mail{order.ID, "ada@example.com", "Your order " + order.ID, "Thank you for ordering 2 of tea.\n\n"}
	if sent := s.sentMail(); !slices.Equal(sent, []Mail{want}) {
		t.Errorf("sent %+v", sent)
	}
	s.stop()

	s = serve(t, openDir(t, dir), NewTables())
	if again := s.want(201, post, key).body; again != first {
		t.Errorf("after a restart the order is %s, want %s", again, first)
	}
	s.want(422, strings.Replace(post, "2", "3", 1), key)
	s.wantSold("tea", 2)
	s.cancel("ada", order)
	s.cancel("ada", order)
	if !s.place("ada", "k", tea).Cancelled {
		t.Error("a retry has undone the cancellation")
	}
	s.wantSold("tea", 0)
	other := s.place("bob", "k", tea)
	if sent := s.sentMail(); other.ID == order.ID || len(sent) != 1 || sent[0].ID != other.ID {
		t.Errorf("the same key gave bob %+v, and the mail was %+v", other, sent)
	}
}

func TestBadRequests(t *testing.T) {
	s := serve(t, streambedtest.Open(t), NewTables())
	s.want(404, "POST /customers/ada/orders/none/cancel")
	s.want(200, "DELETE /customers/ada")
	bobs := s.place("bob", "k", tea)
	post := func(from, to string) string { return "POST /customers/ada/orders " + strings.Replace(tea, from, to, 1) }
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{post(tea, ""), 400, "cannot read the order"},
		{post("}", ""), 400, "cannot read the order"},
		{post("}", "}{}"), 400, "one JSON object"},
		{post("}", ",\"note\":\"\xff\"}"), 400, "UTF-8"},
		{post("quantity", "count"), 400, `unknown field "count"`},
		{post("2", "0"), 400, `"quantity"`},
		{post("2", "1001"), 400, `"quantity"`},
		{post("tea", "green tea"), 400, `"product"`},
		{post(".com", `.com\r\nBcc: bob@example.com`), 400, `"email"`},
		{post("}", `,"note":"`+strings.Repeat("x", 1001)+`"}`), 400, `"note"`},
		{post("}", strings.Repeat(" ", maxBodyBytes)+"}"), 413, "at most"},
		{"POST /customers/a%0D%0Ab/orders " + tea, 400, "the customer"},
		{"GET /customers/ada%0A/events", 400, "the customer"},
		{"GET /customers/ada/orders?limit=0", 400, `"limit"`},
		{"GET /customers/ada/orders?limit=101", 400, `"limit"`},
		{"GET /customers/ada/orders?after=nonsense", 400, `"after"`},
		{"GET /customers/ada/orders/" + bobs.ID, 404, "no such order"},
		{"POST /customers/ada/orders/" + bobs.ID + "/cancel", 404, "no such order"},
		{"GET /products/%FF", 400, "the product"},
	} {
		if r := s.do(c.line, "Idempotency-Key: k"); r.status != c.status || !strings.Contains(r.body, c.says) {
			t.Errorf("%.100s: got %d %s, want %d and %s", c.line, r.status, r.body, c.status, c.says)
		}
	}
	s.want(400, post("", ""))
	s.want(400, post("", ""), "Idempotency-Key: "+strings.Repeat("k", 256))
	s.want(403, "POST /customers/bob/orders/"+bobs.ID+"/cancel", "Sec-Fetch-Site: cross-site")
	if left := s.want(200, "GET /customers/ada/orders").body; left != `{"orders":[]}` {
		t.Errorf("refused requests left %s", left)
	}
	s.wantSold("tea", 2)
}

func TestPages(t *testing.T) {
	s := serve(t, streambedtest.Open(t), NewTables())
	var want []Order
	for i := range 7 {
		want = append(want, s.place("ada", fmt.Sprint(i), tea))
		s.place("adam", fmt.Sprint(i), tea)
	}
	slices.SortFunc(want, func(a, b Order) int {
		if a.Placed.Equal(b.Placed) {
			return strings.Compare(b.ID, a.ID)
		}
		return b.Placed.Compare(a.Placed)
	})

	first := s.page("ada", "limit=3")
	s.place("ada", "between two pages", tea)
	second := s.page("ada", "limit=3&after="+first.Next)
	last := s.page("ada", "limit=3&after="+second.Next)
	if got := slices.Concat(first.Orders, second.Orders, last.Orders); !slices.Equal(got, want) || last.Next != "" {
		t.Errorf("the pages have\n%+v and end with the cursor %q, want\n%+v", got, last.Next, want)
	}
	s.want(400, "GET /customers/adam/orders?after="+first.Next)
}

func TestEvents(t *testing.T) {
	dir := t.TempDir()
	s := serve(t, openDir(t, dir), NewTables())
	first := s.place("ada", "1", tea)
	adams := s.place("adam", "1", tea)
	events := s.watch("ada", "")
	events.want("order", first)
	events.want("current", Order{})

	adams = s.cancel("adam", adams)
	const note = "hello\r\n\nevent: reset\ndata: {}\n\n"
	second := s.place("ada", "2", strings.Replace(tea, "}", fmt.Sprintf(`,"note":%q}`, note), 1))
	events.want("order", second)
	if second.Note != note {
		t.Errorf("the note became %q", second.Note)
	}
	s.stop()

	s = serve(t, openDir(t, dir), NewTables())
	missed := s.cancel("ada", first)
	resumed := s.watch("ada", events.lastID)
	resumed.want("order", missed)
	resumed.want("order", s.place("ada", "3", tea))

	for _, id := range []string{"nonsense", events.lastID} {
		events := s.watch("adam", id)
		events.want("reset", Order{})
		events.want("order", adams)
	}
}

// A stuckMailer never gets an answer.
type stuckMailer chan Mail

func (m stuckMailer) Send(ctx context.Context, mail Mail) error {
	m <- mail
	<-ctx.Done()
	return ctx.Err()
}

func TestAStuckMailServerAndAnOpenStreamHoldNothingUp(t *testing.T) {
	dir := t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	ctx, stop := context.WithCancel(t.Context())
	mailer, result := make(stuckMailer, 2), make(chan error, 1)
	go func() { result <- run(ctx, listener, dir, mailer) }()
	c := client{t, &http.Client{}, "http://" + listener.Addr().String()}
	c.place("ada", "1", tea)
	<-mailer
	c.watch("ada", "").await(c.place("ada", "2", tea))
	stop()
	ok(t, <-result)

	if sent := serve(t, openDir(t, dir), NewTables()).sentMail(); len(sent) != 2 {
		t.Errorf("after a restart the mail is %+v, want both that were held up", sent)
	}
}
