package main

import (
	"context"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// toErase has the ids of a customer's orders while they are being erased. An order leaves the
// table before it leaves the files, so after a crash the table alone might not name it.
var toErase = streambed.Topic[string, string]{Name: "to-erase", Config: streambed.TopicConfig{IndexKeys: true}}

// A Receipt says what an erasure did.
type Receipt struct {
	Orders int `json:"orders"`
	// Unreached names the places that go by other keys, such as a product's total.
	Unreached []string `json:"unreached,omitempty"`
}

// Erase removes the orders that a customer placed before the call, with their index entries and
// their mail. It returns once no file has any of that. After an error or a crash, call it again.
func (s *Shop) Erase(ctx context.Context, customer string) (Receipt, error) {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	ids, err := s.listForErasure(ctx, customer)
	if err != nil || len(ids) == 0 {
		return Receipt{}, err
	}
	var keys []OrderKey
	for _, id := range ids {
		keys = append(keys, OrderKey{customer, id})
	}
	var report streambed.ErasureReport
	if err := orders.EraseAll(ctx, s.db, keys, streambed.ReportTo(&report)); err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Orders: len(ids)}
	for _, place := range report.Unreached {
		receipt.Unreached = append(receipt.Unreached, place.String())
	}
	return receipt, toErase.Erase(ctx, s.db, customer)
}

// listForErasure adds a customer's orders to those that an earlier attempt has listed, and returns them all.
func (s *Shop) listForErasure(ctx context.Context, customer string) (ids []string, _ error) {
	if err := s.app.CatchUp(ctx); err != nil {
		return nil, err
	}
	err := s.db.Update(ctx, func(tx *streambed.Tx) error {
		for row, err := range streams.Scan(s.app, s.tables.orders, ordersOf(customer)) {
			if err == nil {
				err = toErase.Append(tx, customer, row.Key.ID)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for record, err := range toErase.History(ctx, s.db, customer) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, record.Value)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
