package nexmark

import (
	"math"
	"time"

	"github.com/streambed/streambed/streams"
)

var analyticsQueries = []Query{
	tableQuery("q4", Q4),
	tableQuery("q5", Q5),
	tableQuery("q6", Q6),
	streamQuery("q7", Q7),
	tableQuery("q9", Q9),
	tableQuery("q15", Q15),
	tableQuery("q16", Q16),
	tableQuery("q17", Q17),
	tableQuery("q19", Q19),
}

func price(b Bid) int64 { return b.Price }

func between(t, first, last time.Time) bool { return !t.Before(first) && !t.After(last) }

// Q9 keeps each auction with its highest valid bid, which is the earliest if several are as high.
func Q9(t *streams.Topology) streams.KTable[int64, ExpandedBid] {
	bids := streams.JoinStreams(streams.From(t, Bids), streams.From(t, Auctions), "bids", streams.Unbounded(),
		func(_ int64, b Bid, a Auction) ExpandedBid { return ExpandedBid{b, a} })
	valid := bids.Filter(func(_ int64, e ExpandedBid) bool {
		return between(e.Bid.DateTime, e.Auction.DateTime, e.Auction.Expires)
	})
	return streams.MaxBy(valid.GroupByKey(), "winners", func(e ExpandedBid) int64 { return e.Bid.Price })
}

// An offer is what Q4 and Q6 need of a bid, a lot what they need of an auction, and a sale is both.
type (
	offer struct {
		Price int64
		At    time.Time
	}
	lot struct {
		Seller, Category int64
		Opens, Expires   time.Time
	}
	sale struct {
		Offer offer
		Lot   lot
	}
)

// sales is [Q9] for only those fields, so that the join stores less.
func sales(t *streams.Topology) streams.KTable[int64, sale] {
	offers := streams.MapValues(streams.From(t, Bids), func(_ int64, b Bid) offer { return offer{b.Price, b.DateTime} })
	lots := streams.MapValues(streams.From(t, Auctions), func(_ int64, a Auction) lot { return lot{a.Seller, a.Category, a.DateTime, a.Expires} })
	joined := streams.JoinStreams(offers, lots, "offers", streams.Unbounded(), func(_ int64, o offer, l lot) sale { return sale{o, l} })
	valid := joined.Filter(func(_ int64, s sale) bool { return between(s.Offer.At, s.Lot.Opens, s.Lot.Expires) })
	return streams.MaxBy(valid.GroupByKey(), "sales", salePrice)
}

func salePrice(s sale) int64 { return s.Offer.Price }

// Q4 keeps the mean of the winning prices in each category.
func Q4(t *streams.Topology) streams.KTable[int64, float64] {
	byCategory := streams.GroupTableBy(sales(t), func(_ int64, s sale) int64 { return s.Lot.Category })
	return streams.Mean(byCategory, "means", salePrice)
}

// Q6 keeps the mean price of each seller's latest win and the ten before it.
func Q6(t *streams.Topology) streams.KTable[int64, float64] {
	bySeller := streams.GroupTableBy(sales(t), func(_ int64, s sale) int64 { return s.Lot.Seller })
	latest := streams.TopN(bySeller, "latest", 11, func(s sale) time.Time { return s.Offer.At })
	return streams.MapTableValues(latest.Coalesce(), func(_ int64, wins []sale) float64 {
		var total int64
		for _, win := range wins {
			total += win.Offer.Price
		}
		return float64(total) / float64(len(wins))
	})
}

// A HotItem is an auction with its number of bids in some window.
type HotItem struct{ Auction, Bids int64 }

// Q5 keeps the auctions with the most bids in ten seconds, for every two seconds. The key is the window's start.
func Q5(t *streams.Topology) streams.KTable[time.Time, []HotItem] {
	windows := streams.Window(streams.From(t, Bids).GroupByKey(), streams.Hopping(10*time.Second, 2*time.Second, grace))
	counts := windows.Count("counts", streams.RetainFor(0)).Final()
	items := streams.Map(counts, func(w streams.Windowed[int64], bids int64) (time.Time, HotItem) { return w.Start, HotItem{w.Key, bids} })
	return streams.MaxByWithTies(items.GroupByKey(), "hottest", math.MaxInt, func(item HotItem) int64 { return item.Bids })
}

// Q7 yields the bids that have the highest price of some ten seconds, keyed by the end of those.
func Q7(t *streams.Topology) streams.KStream[time.Time, Bid] {
	const size = 10 * time.Second
	bids := streams.From(t, Bids)
	windows := streams.Window(streams.GroupBy(bids, func(int64, Bid) string { return "all" }), streams.Tumbling(size, grace))
	finals := streams.MaxByWithTies(windows, "highest", math.MaxInt, price, streams.RetainFor(0)).Final()
	highest := streams.SelectKey(finals, func(w streams.Windowed[string], _ []Bid) time.Time { return w.End })
	inside := streams.FlatMapValues(highest, func(_ time.Time, ties []Bid) []Bid { return ties })

	// The query also has a window take an equal bid at its very end, which is the start of the next.
	onEdges := bids.Filter(func(_ int64, b Bid) bool { return b.DateTime.Equal(b.DateTime.Truncate(size)) })
	atEnds := streams.JoinStreams(highest, streams.SelectKey(onEdges, func(_ int64, b Bid) time.Time { return b.DateTime }),
		"ends", streams.Within(0, size, grace), func(_ time.Time, ties []Bid, b Bid) [2]Bid { return [2]Bid{ties[0], b} })
	equal := atEnds.Filter(func(_ time.Time, pair [2]Bid) bool { return pair[0].Price == pair[1].Price })
	return inside.Merge(streams.MapValues(equal, func(_ time.Time, pair [2]Bid) Bid { return pair[1] }))
}

// Q19 keeps each auction's ten highest bids, with the highest first.
func Q19(t *streams.Topology) streams.KTable[int64, []Bid] {
	return streams.TopN(streams.From(t, Bids).GroupByKey(), "highest", 10, price)
}
