package nexmark

import (
	"time"

	"github.com/streambed/streambed/streams"
)

func inCategory10(_ int64, a Auction) bool { return a.Category == 10 }

func seller(_ int64, a Auction) int64 { return a.Seller }

// A LocalItem is an auction with its seller.
type LocalItem struct {
	Name, City, State string
	Auction           int64
}

// Q3 yields the auctions of category 10 whose sellers live in Oregon, Idaho or California, keyed by seller.
func Q3(t *streams.Topology) streams.KStream[int64, LocalItem] {
	auctions := streams.SelectKey(streams.From(t, Auctions).Filter(inCategory10), seller)
	locals := streams.From(t, People).Filter(func(_ int64, p Person) bool {
		return p.State == "OR" || p.State == "ID" || p.State == "CA"
	})
	return streams.JoinStreams(auctions, locals, "local-items", streams.Unbounded(), func(_ int64, a Auction, p Person) LocalItem {
		return LocalItem{p.Name, p.City, p.State, a.ID}
	})
}

// Q8 yields the names of the persons who joined and opened an auction in the same ten seconds, once each.
func Q8(t *streams.Topology) streams.KStream[streams.Windowed[int64], string] {
	const size = 10 * time.Second
	sellers := streams.Map(streams.From(t, Auctions), func(_ int64, a Auction) (int64, int64) { return a.Seller, a.ID })
	names := streams.JoinInWindow(streams.From(t, People), sellers, "new-sellers", streams.Tumbling(size, grace),
		func(_ streams.Windowed[int64], p Person, _ int64) string { return p.Name })
	return streams.Deduplicate(names, "first-auctions", size+grace)
}

// An EnrichedBid is a bid with its row of the side input.
type EnrichedBid struct {
	Bid   Bid
	Value string
}

// Q13 looks a row of the side input up for each bid.
func Q13(t *streams.Topology) streams.KStream[int64, EnrichedBid] {
	return streams.JoinTableOn(streams.From(t, Bids), streams.GlobalTable(t, SideInput),
		func(auction int64, _ Bid) int64 { return auction % sideInputRows },
		func(_ int64, b Bid, value string) EnrichedBid { return EnrichedBid{b, value} })
}

// An ExpandedBid is a bid with its auction.
type ExpandedBid struct {
	Bid     Bid
	Auction Auction
}

// Q20 yields the bids in category 10, with their auctions.
func Q20(t *streams.Topology) streams.KStream[int64, ExpandedBid] {
	auctions := streams.From(t, Auctions).Filter(inCategory10)
	return streams.JoinStreams(streams.From(t, Bids), auctions, "expanded", streams.Unbounded(),
		func(_ int64, b Bid, a Auction) ExpandedBid { return ExpandedBid{b, a} })
}
