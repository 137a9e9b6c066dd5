package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// An oldOrder is an Order of the earlier version, which had "count" for "quantity".
type oldOrder struct {
	ID        string    `json:"id"`
	Email     string    `json:"email"`
	Product   string    `json:"product"`
	Count     int64     `json:"count"`
	Note      string    `json:"note,omitempty"`
	Placed    time.Time `json:"placed"`
	Cancelled bool      `json:"cancelled"`
}

func (o oldOrder) upgraded() Order {
	return Order{o.ID, Request{o.Email, o.Product, o.Count, o.Note}, o.Placed, o.Cancelled}
}

// A legacy is what the clients of the earlier version were given.
type legacy struct {
	orders                  []Order // oldest first
	pageCursor, lastEventID string
}

// runEarlierVersion runs the shop without its table "sold". Ada orders 1, 2 and 3 of tea under
// those idempotency keys, and cancels the first. Eve orders some, and is erased.
func runEarlierVersion(t *testing.T, dir string) (l legacy) {
	ctx, db := t.Context(), openDir(t, dir)
	defer func() { ok(t, db.Close()) }()
	topic := streambed.Topic[OrderKey, oldOrder]{Name: orders.Name, Config: orders.Config}
	topology := streams.New("shop")
	table := streams.Table(topology, topic)
	index := streams.Index(table, "by-placement", func(key OrderKey, o oldOrder) Placement { return placement(key, o.upgraded()) })
	placed := streams.From(topology, topic).Filter(func(_ OrderKey, o oldOrder) bool { return !o.Cancelled })
	streams.MapValues(placed, func(key OrderKey, o oldOrder) Mail { return confirmation(key, o.upgraded()) }).To(confirmations)
	app, err := streams.Start(ctx, db, topology, nil)
	ok(t, err)
	box := startMail(db)

	write := func(customer string, n int64, cancelled bool) Order {
		o := oldOrder{orderID(customer, fmt.Sprint(n)), "ada@example.com", "tea", n, "", time.Unix(n, 0).UTC(), cancelled}
		ok(t, db.Update(ctx, func(tx *streambed.Tx) error { return topic.Append(tx, OrderKey{customer, o.ID}, o) }))
		return o.upgraded()
	}
	write("ada", 1, false)
	eves := write("eve", 100, false)
	l.orders = []Order{write("ada", 1, true), write("ada", 2, false), write("ada", 3, false)}
	ok(t, app.CatchUp(ctx))
	if sent := box.all(t, db); len(sent) != 4 {
		t.Fatalf("the earlier version sent %+v", sent)
	}
	ok(t, topic.Erase(ctx, db, OrderKey{"eve", eves.ID}))

	page, err := streams.ScanPage(app, index, streams.Query[Placement]{Prefix: &Placement{Customer: "ada"}, PrefixFields: 1, Reverse: true, Limit: 1})
	ok(t, err)
	l.pageCursor = page.Next
	all := ordersOf("ada")
	all.Limit = len(l.orders)
	for change, err := range streams.Watch(ctx, app, table, all) {
		ok(t, err)
		l.lastEventID = change.Cursor
	}
	return l
}

// holdBackfill adds a store that is backfilled together with "sold", and does not get past its first record until release.
func holdBackfill(tables Tables) (release func()) {
	released := make(chan struct{})
	byProduct := streams.GroupBy(streams.From(tables.topology, orders), func(_ OrderKey, o Order) string { return o.Product })
	streams.Sum(byProduct, "held", func(Order) int64 {
		<-released
		return 0
	})
	return sync.OnceFunc(func() { close(released) })
}

func TestUpgrade(t *testing.T) {
	dir := t.TempDir()
	old := runEarlierVersion(t, dir)
	tables := NewTables()
	release := holdBackfill(tables)
	defer release()
	s := serve(t, openDir(t, dir), tables)

	// The renamed field has its data, and the old keys and cursors still hold.
	if got := s.page("ada", "after="+old.pageCursor).Orders; !slices.Equal(got, []Order{old.orders[1], old.orders[0]}) {
		t.Errorf("the second page has %+v, of %+v", got, old.orders)
	}
	if retried := s.place("ada", "2", tea); retried != old.orders[1] {
		t.Errorf("a retry gave %+v, want %+v", retried, old.orders[1])
	}
	events := s.watch("ada", old.lastEventID)

	// All but the new table works during the backfill.
	added := s.place("ada", "4", tea)
	events.want("order", added)
	events.want("order", s.cancel("ada", old.orders[2]))
	if _, err := s.shop.Sold("tea"); !errors.Is(err, streams.ErrBackfilling) {
		t.Errorf("during the backfill, a query returned %v", err)
	}
	if s.want(503, "GET /products/tea").header.Get("Retry-After") == "" {
		t.Error("the answer does not say when to try again")
	}

	release()
	ok(t, s.shop.app.CatchUp(t.Context()))
	s.wantSold("tea", 4)
	s.sentMail() // Two orders' mail is otherwise sent in any order.
	last := s.place("ada", "5", tea)
	events.want("order", last)
	s.wantSold("tea", 6)
	if sent := s.sentMail(); len(sent) != 2 || sent[0].ID != added.ID || sent[1].ID != last.ID {
		t.Errorf("the new version sent %+v, want the mail for its own two orders", sent)
	}
	if n := count(t, confirmations.ScanAll(t.Context(), s.shop.db)); n != 5 {
		t.Errorf("there are %d confirmations for five orders", n)
	}
}
