package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/streambedtest"
)

const clients = 64

type client struct {
	t    *testing.T
	http *http.Client
	url  string
}

type response struct {
	status     int
	etag, body string
}

func serve(t *testing.T) client {
	server := httptest.NewServer(Bank{streambedtest.Open(t)}.Handler())
	t.Cleanup(server.Close)
	return client{t, server.Client(), server.URL}
}

// do sends a request such as `POST /accounts/ada/deposits {"cents":1}`.
func (c client) do(line string, ifMatch ...string) response {
	parts := strings.SplitN(line+" ", " ", 3)
	request, err := http.NewRequestWithContext(c.t.Context(), parts[0], c.url+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		c.t.Error(err)
		return response{}
	}
	request.Header["If-Match"] = ifMatch
	r, err := c.http.Do(request)
	if err != nil {
		c.t.Error(err)
		return response{}
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		c.t.Error(err)
	}
	return response{r.StatusCode, r.Header.Get("ETag"), strings.TrimSpace(string(body))}
}

func (c client) want(status int, line string, ifMatch ...string) response {
	c.t.Helper()
	r := c.do(line, ifMatch...)
	if r.status != status {
		c.t.Fatalf("%s: got %d %s, want %d", line, r.status, r.body, status)
	}
	return r
}

func together(each func(i int)) {
	var running sync.WaitGroup
	for i := range clients {
		running.Go(func() { each(i) })
	}
	running.Wait()
}

func TestRequests(t *testing.T) {
	c := serve(t)
	c.want(201, `PUT /accounts/ada {"owner":"a"}`)
	stale := c.want(201, `PUT /accounts/bob {"owner":"b"}`).etag
	fresh := c.want(200, `POST /accounts/bob/deposits {"cents":500}`, stale).etag
	for line, status := range map[string]int{
		`PUT /accounts/bob {"owner":"b"}`:                           409,
		`PUT /accounts/eve {}`:                                      400,
		`GET /accounts/eve`:                                         404,
		`GET /accounts/eve/statement`:                               404,
		`POST /accounts/eve/deposits {"cents":1}`:                   404,
		`POST /accounts/bob/deposits {"cents":`:                     400,
		`POST /accounts/bob/deposits {"cents":9223372036854775807}`: 400,
		`POST /accounts/bob/deposits {"cents":1000000000000000}`:    409,
		`POST /accounts/bob/withdrawals {"cents":-1}`:               400,
		`POST /accounts/bob/withdrawals {"cents":501}`:              409,
		`POST /accounts/bob/transfers {"cents":1,"to":"bob"}`:       400,
		`POST /accounts/bob/transfers {"cents":1,"to":"eve"}`:       404,
	} {
		c.want(status, line)
	}
	c.want(412, `POST /accounts/bob/withdrawals {"cents":1}`, stale)
	c.want(412, `PUT /accounts/eve {"owner":"e"}`, "*")
	if got := c.want(200, `GET /accounts/bob`); got != (response{200, fresh, `{"owner":"b","cents":500}`}) {
		t.Errorf("refused requests left %+v", got)
	}

	c.want(200, `POST /accounts/bob/transfers {"cents":200,"to":"ada"}`, stale+", "+fresh)
	const want = `[{"event":"opened for a","cents":0},{"event":"received 200 cents from bob","cents":200}]`
	if got := c.want(200, `GET /accounts/ada/statement`).body; got != want {
		t.Errorf("the statement is %s", got)
	}
}

func TestManyClientsNeverOverdraw(t *testing.T) {
	c := serve(t)
	ids := []string{"ada", "bob", "cy"}
	const opening = 1000
	for _, id := range ids {
		c.want(201, fmt.Sprintf(`PUT /accounts/%s {"owner":"o"}`, id))
		c.want(200, fmt.Sprintf(`POST /accounts/%s/deposits {"cents":%d}`, id, opening))
	}
	// Together the clients ask for several times what there is.
	var paidOut, refusals atomic.Int64
	together(func(i int) {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		for _, action := range []string{"transfers", "withdrawals", "transfers", "transfers", "withdrawals"} {
			pair := random.Perm(len(ids))
			cents := 1 + random.Int64N(150)
			r := c.do(fmt.Sprintf(`POST /accounts/%s/%s {"cents":%d,"to":%q}`, ids[pair[0]], action, cents, ids[pair[1]]))
			switch {
			case r.status == 409 && strings.Contains(r.body, errOverdrawn.Error()):
				refusals.Add(1)
			case r.status != 200:
				t.Errorf("got %d %s", r.status, r.body)
			case action == "withdrawals":
				paidOut.Add(cents)
			}
		}
	})

	var left int64
	for _, id := range ids {
		var lines []statementLine
		if err := json.Unmarshal([]byte(c.want(200, "GET /accounts/"+id+"/statement").body), &lines); err != nil {
			t.Fatal(err)
		}
		for _, line := range lines {
			if line.Cents < 0 {
				t.Fatalf("%s %s, which left %d", id, line.Event, line.Cents)
			}
		}
		left += lines[len(lines)-1].Cents
	}
	if left+paidOut.Load() != opening*int64(len(ids)) || paidOut.Load() == 0 || refusals.Load() == 0 {
		t.Errorf("%d cents are left and %d were paid out, with %d refusals", left, paidOut.Load(), refusals.Load())
	}
}

func TestOneOfManyClientsWithAnETagWins(t *testing.T) {
	c := serve(t)
	tag := c.want(201, `PUT /accounts/ada {"owner":"a"}`).etag
	statuses := make([]int, clients)
	together(func(i int) { statuses[i] = c.do(`POST /accounts/ada/deposits {"cents":1}`, tag).status })
	slices.Sort(statuses)
	if statuses[0] != 200 || statuses[1] != 412 || statuses[clients-1] != 412 {
		t.Errorf("the statuses are %v", statuses)
	}
}

func TestTheCourierRetriesGivesUpAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bank := Bank{streambedtest.Open(t)}
		for _, owner := range []string{"flaky", "gone", "interrupted", "fine"} {
			if _, err := bank.Post(t.Context(), Entry{ID: owner, Event: opened{owner}}); err != nil {
				t.Fatal(err)
			}
		}
		if got := getDeadLetters(bank); got != "[]" {
			t.Errorf("before any delivery the dead letters are %s", got)
		}
		for round, want := range []string{"fine flaky flaky gone gone gone interrupted", "interrupted", ""} {
			attempts := make(chan string, 16)
			deliver := func(ctx context.Context, n Notice) error {
				attempts <- n.To
				switch {
				case n.To == "flaky" && consumer.Attempt(ctx) == 1, n.To == "gone":
					return errors.New("no answer")
				case n.To == "interrupted" && round == 0:
					<-ctx.Done()
				}
				return ctx.Err()
			}
			ctx, stop := context.WithTimeout(t.Context(), 30*time.Second) // of the bubble's clock
			err := RunCourier(ctx, bank.db, deliver)
			stop()
			if got := drain(attempts); got != want || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("run %d made the attempts %q, and ended with %v", round, got, err)
			}
		}
		const want = `[{"notice":{"to":"gone","text":"gone: opened for gone"},"reason":"no answer"}]`
		if got := getDeadLetters(bank); got != want {
			t.Errorf("the dead letters are %s", got)
		}
	})
}

func TestTheServiceKeepsItsAccountsOverARestart(t *testing.T) {
	dir := t.TempDir()
	for _, line := range []string{`PUT /accounts/ada {"owner":"a"}`, `POST /accounts/ada/deposits {"cents":5}`} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		delivered := make(chan Notice, 2)
		result := make(chan error)
		go func() {
			result <- run(ctx, listener, dir, func(_ context.Context, n Notice) error { delivered <- n; return nil })
		}()
		if r := (client{t, &http.Client{}, "http://" + listener.Addr().String()}).do(line); r.status/100 != 2 {
			t.Errorf("%s: got %d %s", line, r.status, r.body)
		} else if n := <-delivered; n.To != "a" {
			t.Errorf("delivered %+v", n)
		}
		stop()
		if err := <-result; err != nil {
			t.Fatal(err)
		}
	}
}
