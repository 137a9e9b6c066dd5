package nexmark

import (
	"time"

	"github.com/streambed/streambed/streams"
)

// ByBand has a figure for all the bids, and then for those below 10,000, those below 1,000,000 and the rest.
type ByBand [4]int64

func bandOf(b Bid) int {
	switch {
	case b.Price < 10_000:
		return 1
	case b.Price < 1_000_000:
		return 2
	}
	return 3
}

func dayOf(b Bid) time.Time { return b.DateTime.Truncate(24 * time.Hour) }

// Activity counts some bids, and their distinct bidders and auctions.
type Activity struct {
	Bids, Bidders, Auctions ByBand
	LatestMinute            time.Time
}

// A visitor is a bidder or an auction under some key.
type visitor[K any] struct {
	Key K
	ID  int64
}

// visits has a bit for each place of a ByBand: those where a visitor has been, and those of them that its latest bid added.
type visits struct{ All, New uint8 }

func visit[K any](_ visitor[K], b Bid, before visits) visits {
	places := uint8(1 | 1<<bandOf(b))
	return visits{All: before.All | places, New: places &^ before.All}
}

func (v visits) addTo(counts ByBand) ByBand {
	for place := range counts {
		counts[place] += int64(v.New >> place & 1)
	}
	return counts
}

// activity keeps that of each key. One row for each visitor serves the distinct counts of all the bands,
// where a CountDistinct for each band would store it twice or more.
func activity[K any](bids streams.KStream[K, Bid]) streams.KTable[K, Activity] {
	firstVisits := func(name string, id func(Bid) int64) streams.KGroupedStream[K, visits] {
		byVisitor := streams.GroupBy(bids, func(key K, b Bid) visitor[K] { return visitor[K]{key, id(b)} })
		first := streams.Aggregate(byVisitor, name, visit[K]).ToStream().Filter(func(_ visitor[K], v visits) bool { return v.New != 0 })
		return streams.GroupBy(first, func(who visitor[K], _ visits) K { return who.Key })
	}
	bidders := streams.Cogroup(firstVisits("bidders", func(b Bid) int64 { return b.Bidder }), func(_ K, v visits, a Activity) Activity {
		a.Bidders = v.addTo(a.Bidders)
		return a
	})
	auctions := streams.Cogroup(firstVisits("auctions", func(b Bid) int64 { return b.Auction }), func(_ K, v visits, a Activity) Activity {
		a.Auctions = v.addTo(a.Auctions)
		return a
	})
	return streams.Cogroup(bids.GroupByKey(), countBid[K]).With(bidders).With(auctions).Aggregate("activity")
}

func countBid[K any](_ K, b Bid, a Activity) Activity {
	a.Bids[0]++
	a.Bids[bandOf(b)]++
	if b.DateTime.After(a.LatestMinute) {
		a.LatestMinute = b.DateTime.Truncate(time.Minute)
	}
	return a
}

// Q15 keeps each day's activity.
func Q15(t *streams.Topology) streams.KTable[time.Time, Activity] {
	return activity(streams.SelectKey(streams.From(t, Bids), func(_ int64, b Bid) time.Time { return dayOf(b) }))
}

// A ChannelDay is the key of [Q16].
type ChannelDay struct {
	Channel string
	Day     time.Time
}

// Q16 keeps each channel's activity on each day.
func Q16(t *streams.Topology) streams.KTable[ChannelDay, Activity] {
	return activity(streams.SelectKey(streams.From(t, Bids), func(_ int64, b Bid) ChannelDay { return ChannelDay{b.Channel, dayOf(b)} }))
}

// Prices sum up some bids.
type Prices struct {
	Bids          ByBand
	Min, Max, Sum int64
	Mean          float64
}

// Q17 sums up each auction's prices on each day. It takes one step, since all its figures fit in a row.
func Q17(t *streams.Topology) streams.KTable[streams.Windowed[int64], Prices] {
	days := streams.Window(streams.From(t, Bids).GroupByKey(), streams.Calendar(streams.Day, time.UTC, grace))
	return streams.Aggregate(days, "prices", func(_ streams.Windowed[int64], b Bid, p Prices) Prices {
		if p.Bids[0] == 0 {
			p.Min, p.Max = b.Price, b.Price
		}
		p.Bids[0]++
		p.Bids[bandOf(b)]++
		p.Min, p.Max, p.Sum = min(p.Min, b.Price), max(p.Max, b.Price), p.Sum+b.Price
		p.Mean = float64(p.Sum) / float64(p.Bids[0])
		return p
	})
}
