package nexmark

import (
	"time"

	"github.com/streambed/streambed/streams"
)

func bidder(_ int64, b Bid) int64 { return b.Bidder }

// Q11 counts the bids in each bidder's sessions. A session's End is the time of its last bid.
func Q11(t *streams.Topology) streams.KStream[streams.Windowed[int64], int64] {
	byBidder := streams.GroupBy(streams.From(t, Bids), bidder)
	return streams.Sessions(byBidder, 10*time.Second, grace).Count("sessions", streams.RetainFor(0)).Final()
}

// Q12 counts each bidder's bids in every ten seconds of processing time.
func Q12(t *streams.Topology) streams.KStream[streams.Windowed[int64], int64] {
	byBidder := streams.GroupBy(streams.From(t, Bids, streams.ProcessingTime()), bidder)
	return streams.Window(byBidder, streams.Tumbling(10*time.Second, 0)).Count("counts", streams.RetainFor(0)).Final()
}

// A BidderInAuction is the key of [Q18].
type BidderInAuction struct{ Bidder, Auction int64 }

// Q18 keeps each bidder's latest bid in each auction.
func Q18(t *streams.Topology) streams.KTable[BidderInAuction, Bid] {
	bids := streams.GroupBy(streams.From(t, Bids), func(_ int64, b Bid) BidderInAuction {
		return BidderInAuction{b.Bidder, b.Auction}
	})
	return bids.Reduce("latest", func(latest, b Bid) Bid {
		if b.DateTime.Before(latest.DateTime) {
			return latest
		}
		return b
	})
}
