package main

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

var (
	// orders has a record for each order that is placed, and another if it is cancelled.
	orders = streambed.Topic[OrderKey, Order]{Name: "orders", Config: streambed.TopicConfig{IndexKeys: true}}
	// confirmations keeps the orders' keys, so that erasing an order erases its mail.
	confirmations = streambed.Topic[OrderKey, Mail]{Name: "confirmations"}
)

// A Placement sorts orders by customer, and then by time.
type Placement struct {
	Customer string
	Time     time.Time
}

func placement(key OrderKey, o Order) Placement { return Placement{key.Customer, o.Placed} }

// Tables are the shop's topology, and what can be queried in it.
type Tables struct {
	topology    *streams.Topology
	orders      streams.KTable[OrderKey, Order]
	byPlacement streams.KIndex[Placement, OrderKey, Order]
	sold        streams.KTable[string, int64] // by product
}

// NewTables declares the topology.
func NewTables() Tables {
	t := streams.New("shop")
	table := streams.Table(t, orders)
	changes := streams.From(t, orders)
	streams.MapValues(changes.Filter(isNew), confirmation).To(confirmations)
	byProduct := streams.GroupBy(changes, func(_ OrderKey, o Order) string { return o.Product })
	return Tables{
		topology:    t,
		orders:      table,
		byPlacement: streams.Index(table, "by-placement", placement),
		// A database from before this table has it backfilled, while the rest runs on.
		sold: streams.Sum(byProduct, "sold", unitsSold),
	}
}

func isNew(_ OrderKey, o Order) bool { return !o.Cancelled }

func unitsSold(o Order) int64 {
	if o.Cancelled {
		return -o.Quantity
	}
	return o.Quantity
}
