package main

import (
	"time"

	"github.com/streambed/streambed/bench/nexmark"
	"github.com/streambed/streambed/streams"
)

// A query declares one of NEXMark's, and hands its results to a checksum.
type query func(*streams.Topology, *checksum)

// The queries that are run in ways of their own.
const (
	filesQuery     = "q10" // its results are files, so it is not in the map
	wallClockQuery = "q12"
	queryCount     = 23
)

// queries hash the columns that flink/queries.sql selects, in the same order.
var queries = map[string]query{
	"q0": stream(nexmark.Q0, func(_ int64, b nexmark.ShortBid) rowHash {
		return noColumns.number(b.Auction, b.Bidder, b.Price).time(b.DateTime).text(b.Extra)
	}),
	"q1": stream(nexmark.Q1, func(_ int64, b nexmark.EuroBid) rowHash { return hashEuroBid(b) }),
	"q2": stream(nexmark.Q2, func(auction, price int64) rowHash { return noColumns.number(auction, price) }),
	"q3": stream(nexmark.Q3, func(_ int64, i nexmark.LocalItem) rowHash {
		return noColumns.text(i.Name, i.City, i.State).number(i.Auction)
	}),
	"q4": keyed(nexmark.Q4, hashID, rowHash.float),
	"q5": lists(nexmark.Q5, noColumns.time, func(start rowHash, i nexmark.HotItem) rowHash { return start.number(i.Auction, i.Bids) }),
	"q6": keyed(nexmark.Q6, hashID, rowHash.float),
	"q7": stream(nexmark.Q7, func(end time.Time, b nexmark.Bid) rowHash { return noColumns.time(end).number(b.Auction).bid(b) }),
	"q8": stream(nexmark.Q8, func(w streams.Windowed[int64], name string) rowHash { return hashWindow(w).text(name) }),
	"q9": keyed(nexmark.Q9, hashID, rowHash.expandedBid),
	"q11": stream(nexmark.Q11, func(w streams.Windowed[int64], bids int64) rowHash {
		return hashWindow(w).time(w.End).number(bids)
	}),
	// No two runs have the same windows of processing time, so only each bidder's total is compared.
	wallClockQuery: func(t *streams.Topology, c *checksum) {
		nexmark.Q12(t).ForEach(func(w streams.Windowed[int64], bids int64) error {
			c.appended = c.appended.plus(hashID(w.Key).times(bids))
			return nil
		})
	},
	"q13": stream(nexmark.Q13, func(_ int64, e nexmark.EnrichedBid) rowHash { return hashID(e.Bid.Auction).bid(e.Bid).text(e.Value) }),
	"q14": stream(nexmark.Q14, func(_ int64, l nexmark.LabelledBid) rowHash {
		return hashEuroBid(l.Bid).text(l.TimeOfDay).number(int64(l.Cs))
	}),
	"q15": keyed(nexmark.Q15, noColumns.time, rowHash.activity),
	"q16": keyed(nexmark.Q16,
		func(key nexmark.ChannelDay) rowHash { return noColumns.text(key.Channel).time(key.Day) },
		func(key rowHash, a nexmark.Activity) rowHash { return key.time(a.LatestMinute).activity(a) }),
	"q17": keyed(nexmark.Q17, hashWindow, func(key rowHash, p nexmark.Prices) rowHash {
		return key.number(p.Bids[:]...).number(p.Min, p.Max, p.Sum).float(p.Mean)
	}),
	"q18": keyed(nexmark.Q18,
		func(key nexmark.BidderInAuction) rowHash { return noColumns.number(key.Auction, key.Bidder) },
		func(_ rowHash, b nexmark.Bid) rowHash { return hashID(b.Auction).bid(b) }),
	"q19": lists(nexmark.Q19, hashID, rowHash.bid),
	"q20": stream(nexmark.Q20, func(auction int64, e nexmark.ExpandedBid) rowHash { return hashID(auction).expandedBid(e) }),
	"q21": stream(nexmark.Q21, func(_ int64, b nexmark.ChannelBid) rowHash {
		return noColumns.number(b.Auction, b.Bidder, b.Price).text(b.Channel, b.ChannelID)
	}),
	"q22": stream(nexmark.Q22, func(_ int64, b nexmark.DirectoryBid) rowHash {
		return noColumns.number(b.Auction, b.Bidder, b.Price).text(b.Channel).text(b.Directories[:]...)
	}),
}

// stream is for a query whose every record is a result.
func stream[K, V any](declare func(*streams.Topology) streams.KStream[K, V], hash func(K, V) rowHash) query {
	return func(t *streams.Topology, c *checksum) {
		declare(t).ForEach(func(key K, value V) error {
			c.appended = c.appended.plus(hash(key, value).times(1))
			return nil
		})
	}
}

// keyed is for a table with one result for each key. hashValue goes on from the key's hash.
func keyed[K, V any](declare func(*streams.Topology) streams.KTable[K, V], hashKey func(K) rowHash, hashValue func(rowHash, V) rowHash) query {
	return updating(declare, hashKey, func(key rowHash, value V) digest { return hashValue(key, value).times(1) })
}

// lists is for a table with several results for each key.
func lists[K, V any](declare func(*streams.Topology) streams.KTable[K, []V], hashKey func(K) rowHash, hashValue func(rowHash, V) rowHash) query {
	return updating(declare, hashKey, func(key rowHash, values []V) (rows digest) {
		for _, value := range values {
			rows = rows.plus(hashValue(key, value).times(1))
		}
		return rows
	})
}

// updating takes each key's last update of each commit, as Flink's sink does of each mini-batch.
func updating[K, V any](declare func(*streams.Topology) streams.KTable[K, V], hashKey func(K) rowHash, rows func(rowHash, V) digest) query {
	return func(t *streams.Topology, c *checksum) {
		declare(t).Coalesce().ToStream().ForEach(func(key K, value V) error {
			h := hashKey(key)
			c.updates = append(c.updates, update{h, rows(h, value)})
			return nil
		})
	}
}

func hashID(id int64) rowHash                      { return noColumns.number(id) }
func hashWindow(w streams.Windowed[int64]) rowHash { return hashID(w.Key).time(w.Start) }

func hashEuroBid(b nexmark.EuroBid) rowHash {
	return noColumns.number(b.Auction, b.Bidder).float(b.Euros).time(b.DateTime).text(b.Extra)
}

// bid adds the columns that follow the auction's id.
func (h rowHash) bid(b nexmark.Bid) rowHash {
	return h.number(b.Bidder, b.Price).text(b.Channel, b.URL).time(b.DateTime).text(b.Extra)
}

// expandedBid adds the columns that follow the auction's id.
func (h rowHash) expandedBid(e nexmark.ExpandedBid) rowHash {
	a := e.Auction
	h = h.text(a.ItemName, a.Description).number(a.InitialBid, a.Reserve).time(a.DateTime).time(a.Expires)
	return h.number(a.Seller, a.Category).text(a.Extra).bid(e.Bid)
}

func (h rowHash) activity(a nexmark.Activity) rowHash {
	return h.number(a.Bids[:]...).number(a.Bidders[:]...).number(a.Auctions[:]...)
}
