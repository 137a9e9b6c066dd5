package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// textsIn returns those of some texts that a file in dir has.
func textsIn(t *testing.T, dir string, texts ...string) (found []string) {
	t.Helper()
	var all strings.Builder
	ok(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		// Opening the lock file would release the lock.
		if err == nil && entry.Type().IsRegular() && entry.Name() != "LOCK" {
			var data []byte
			data, err = os.ReadFile(path)
			all.Write(data)
		}
		if errors.Is(err, fs.ErrNotExist) { // the database is open, and deletes files
			return nil
		}
		return err
	}))
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !strings.Contains(all.String(), text) })
}

func TestErasure(t *testing.T) {
	// Nothing in these repeats, so compression leaves them as they are.
	const customer, mailbox, note = "Qz7xWkJ9pV", "Yb3nR8uTq5", "Hm4cL6wZe2"
	dir := t.TempDir()
	s := serve(t, openDir(t, dir), NewTables())
	body := func(domain string) string {
		return fmt.Sprintf(`{"email":"%s@%s","product":"tea","quantity":1,"note":%q}`, mailbox, domain, note)
	}
	bobs := s.place("bob", "1", tea)
	cancelled := s.cancel(customer, s.place(customer, "1", body("example.com")))
	bounced := s.place(customer, "2", body("example.invalid"))
	events, bobsEvents := s.watch(customer, ""), s.watch("bob", "")
	events.await(cancelled)
	events.await(bounced)
	bobsEvents.await(bobs)
	s.sentMail()
	letters := streambed.Topic[[]byte, []byte]{Name: "mailer-dead-letters"}
	secrets := []string{customer, mailbox, note, cancelled.ID, bounced.ID}
	if found, n := textsIn(t, dir, secrets...), count(t, letters.ScanAll(t.Context(), s.shop.db)); len(found) != len(secrets) || n != 1 {
		t.Fatalf("before the erasure the files have only %q, and there are %d dead letters", found, n)
	}

	receipt := decode[Receipt](t, s.want(200, "DELETE /customers/"+customer).body)
	if receipt.Orders != 2 || !slices.Contains(receipt.Unreached, "store sold of application shop") {
		t.Errorf("the receipt is %+v", receipt)
	}
	if found := textsIn(t, dir, secrets...); len(found) > 0 {
		t.Errorf("the files still have %q", found)
	}
	for r, err := range s.shop.db.ReadAll(t.Context(), streambed.Seq{}) {
		ok(t, err)
		if !strings.Contains(string(r.Key), "bob") {
			t.Errorf("topic %s still has the key %q", r.Topic, r.Key)
		}
	}
	if n := count(t, streams.Scan(s.shop.app, s.shop.tables.byPlacement, streams.Query[Placement]{})); n != 1 {
		t.Errorf("the index has %d rows, want bob's", n)
	}
	s.want(404, "GET /customers/"+customer+"/orders/"+bounced.ID)
	s.wantSold("tea", 3)
	for len(events.orders) > 0 {
		events.next()
	}

	// The idempotency key is forgotten, and both event streams go on.
	events.await(s.place(customer, "1", tea))
	bobsEvents.await(s.place("bob", "2", tea))
	bobsEvents.await(bobs)
	if len(events.orders) != 1 || len(bobsEvents.orders) != 2 {
		t.Errorf("the pages show %+v and %+v", events.orders, bobsEvents.orders)
	}
}

func TestAnErasureThatWasCutShortIsFinishedByTheNext(t *testing.T) {
	s := serve(t, streambedtest.Open(t), NewTables())
	gone := s.place("ada", "1", tea)
	s.place("ada", "2", tea)
	_, err := s.shop.listForErasure(t.Context(), "ada")
	ok(t, err)
	ok(t, orders.Erase(t.Context(), s.shop.db, OrderKey{"ada", gone.ID}))

	for _, want := range []int{2, 0} {
		if receipt := decode[Receipt](t, s.want(200, "DELETE /customers/ada").body); receipt.Orders != want {
			t.Errorf("the receipt is %+v, want %d orders", receipt, want)
		}
	}
	if n := count(t, s.shop.db.ReadAll(t.Context(), streambed.Seq{})); n != 0 {
		t.Errorf("%d records are left", n)
	}
}

func TestAnErasureGoesOnIfTheClientHangsUp(t *testing.T) {
	s := serve(t, streambedtest.Open(t), NewTables())
	order := s.place("ada", "1", tea)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	s.shop.Handler(t.Context()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, "DELETE", "/customers/ada", nil))
	s.want(404, "GET /customers/ada/orders/"+order.ID)
}
