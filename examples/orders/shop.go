package main

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// A Shop writes orders to their topic, and reads them from its tables.
type Shop struct {
	db     *streambed.DB
	app    *streams.App
	tables Tables

	erasing sync.Mutex // held for the whole of an Erase
}

// StartShop runs the tables' topology until db is closed.
func StartShop(ctx context.Context, db *streambed.DB, tables Tables) (*Shop, error) {
	app, err := streams.Start(ctx, db, tables.topology, nil)
	if err != nil {
		return nil, err
	}
	return &Shop{db: db, app: app, tables: tables}, nil
}

// Place makes an order, or returns the one that the idempotency key has already made.
func (s *Shop) Place(ctx context.Context, customer, idempotencyKey string, r Request) (Order, error) {
	key := OrderKey{customer, orderID(customer, idempotencyKey)}
	return s.update(ctx, key, func(o Order, exists bool) (Order, error) {
		switch {
		case !exists:
			return Order{ID: key.ID, Request: r, Placed: time.Now().UTC()}, nil
		case o.Request != r:
			return Order{}, errKeyReused
		}
		return o, nil
	})
}

// Cancel cancels an order, unless that has been done.
func (s *Shop) Cancel(ctx context.Context, key OrderKey) (Order, error) {
	return s.update(ctx, key, func(o Order, exists bool) (Order, error) {
		if !exists {
			return Order{}, errNoOrder
		}
		o.Cancelled = true
		return o, nil
	})
}

// update writes what decide makes of an order, if that differs. It returns once the
// tables show the result, so that the caller reads its own write.
func (s *Shop) update(ctx context.Context, key OrderKey, decide func(o Order, exists bool) (Order, error)) (Order, error) {
	for {
		latest, exists, err := orders.Latest(ctx, s.db, key)
		if err != nil {
			return Order{}, err
		}
		next, err := decide(latest.Value, exists)
		if err != nil {
			return Order{}, err
		}
		position := &latest.Position
		if next != latest.Value {
			err = s.db.Update(ctx, func(tx *streambed.Tx) (err error) {
				position, err = orders.Write(tx, streambed.Message[OrderKey, Order]{Key: key, Value: next})
				return errors.Join(err, orders.Expect(tx, key, latest.Version()))
			})
		}
		if errors.Is(err, streambed.ErrConflict) {
			continue // another writer came first, and its record can be read
		}
		if err != nil {
			return Order{}, err
		}
		return next, s.app.WaitFor(ctx, orders.Name, *position)
	}
}

// Order returns one order.
func (s *Shop) Order(key OrderKey) (Order, error) {
	o, ok, err := s.tables.orders.Get(s.app, key)
	if err == nil && !ok {
		err = errNoOrder
	}
	return o, err
}

// Page returns a customer's orders, newest first, from the cursor of an earlier page if there is one.
func (s *Shop) Page(customer string, limit int, after string) (streams.Page[OrderKey, Order], error) {
	return streams.ScanPage(s.app, s.tables.byPlacement, streams.Query[Placement]{
		Prefix: &Placement{Customer: customer}, PrefixFields: 1, Reverse: true, Limit: limit, After: after,
	})
}

// Watch yields a customer's orders and then their changes, from the cursor of an earlier change if there is one.
func (s *Shop) Watch(ctx context.Context, customer, after string) iter.Seq2[streams.Change[OrderKey, Order], error] {
	query := ordersOf(customer)
	query.After, query.Bookmarks = after, true
	return streams.Watch(ctx, s.app, s.tables.orders, query)
}

func ordersOf(customer string) streams.Query[OrderKey] {
	return streams.Query[OrderKey]{Prefix: &OrderKey{Customer: customer}, PrefixFields: 1}
}

// Sold returns how many units of a product were ordered and not cancelled.
func (s *Shop) Sold(product string) (int64, error) {
	units, _, err := s.tables.sold.Get(s.app, product)
	return units, err
}
