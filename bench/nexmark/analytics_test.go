package nexmark

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

var analyticsChecks = map[string]func(*testing.T){
	"q4": testQ4, "q5": testQ5, "q6": testQ6, "q7": testQ7, "q9": testQ9, "q15": testQ15, "q16": testQ16, "q17": testQ17, "q19": testQ19,
}

// coarse has few prices, whole seconds and no hot auctions, so that ties and the edges of windows are common.
func coarse(t *testing.T) *input {
	in := &input{Workload: Workload{Seed: 3, Events: 2000, PerSecond: 20}, db: streambedtest.Open(t)}
	expect.OK(t, in.db.Update(t.Context(), func(tx *streambed.Tx) error {
		for e := range in.All() {
			if a := e.Auction; a != nil {
				a.DateTime, a.Expires = a.DateTime.Truncate(time.Second), a.Expires.Truncate(time.Second)
				in.Auctions = append(in.Auctions, *a)
			}
			if b := e.Bid; b != nil {
				if b.Auction%100 == 0 {
					continue
				}
				b.Price, b.DateTime = b.Price%7, b.DateTime.Truncate(time.Second)
				in.Bids = append(in.Bids, *b)
			}
			expect.OK(t, e.Write(tx))
		}
		return nil
	}))
	return in
}

func bidsBy[K comparable](bids []Bid, key func(Bid) K) map[K][]Bid {
	groups := map[K][]Bid{}
	for _, b := range bids {
		groups[key(b)] = append(groups[key(b)], b)
	}
	return groups
}

// highestFirst leaves equal bids in the order of their times.
func highestFirst(bids []Bid) []Bid {
	return slices.SortedStableFunc(slices.Values(bids), func(a, b Bid) int { return cmp.Compare(b.Price, a.Price) })
}

func bidsByAuction(in *input) map[int64][]Bid {
	return bidsBy(in.Bids, func(b Bid) int64 { return b.Auction })
}

// winners are in the order of their auctions.
func winners(in *input) (all []ExpandedBid) {
	bids := bidsByAuction(in)
	for _, a := range in.Auctions {
		for _, b := range highestFirst(bids[a.ID]) {
			if b.DateTime.Compare(a.DateTime) >= 0 && b.DateTime.Compare(a.Expires) <= 0 {
				all = append(all, ExpandedBid{Bid: b, Auction: a})
				break
			}
		}
	}
	return all
}

func meanPrices(groups map[int64][]Bid) (rows []streams.Row[int64, float64]) {
	for key, bids := range groups {
		total := 0.0
		for _, b := range bids {
			total += float64(b.Price)
		}
		rows = append(rows, row(key, total/float64(len(bids))))
	}
	return rows
}

func testQ4(t *testing.T) {
	byCategory := map[int64][]Bid{}
	for _, w := range winners(busy(t)) {
		byCategory[w.Auction.Category] = append(byCategory[w.Auction.Category], w.Bid)
	}
	checkTable(t, busy(t), Q4, meanPrices(byCategory))
}

func testQ6(t *testing.T) {
	wins := winners(busy(t))
	slices.SortStableFunc(wins, func(a, b ExpandedBid) int { return b.Bid.DateTime.Compare(a.Bid.DateTime) })
	bySeller := map[int64][]Bid{}
	var counted []bool
	for _, w := range wins {
		counts := len(bySeller[w.Auction.Seller]) < 11
		if counts {
			bySeller[w.Auction.Seller] = append(bySeller[w.Auction.Seller], w.Bid)
		}
		counted = append(counted, counts)
	}
	expectEach(t, counted, true, false)
	checkTable(t, busy(t), Q6, meanPrices(bySeller))
}

func testQ9(t *testing.T) {
	for _, in := range []*input{busy(t), coarse(t)} {
		var want []streams.Row[int64, ExpandedBid]
		for _, w := range winners(in) {
			want = append(want, row(w.Auction.ID, w))
		}
		checkTable(t, in, Q9, want)
	}
}

// tenSeconds returns the bids of each window that begins at a multiple of advance, by its start.
func tenSeconds(in *input, advance time.Duration) map[time.Time][]Bid {
	windows := map[time.Time][]Bid{}
	for _, b := range in.Bids {
		for start := b.DateTime.Truncate(advance); b.DateTime.Sub(start) < 10*time.Second; start = start.Add(-advance) {
			windows[start] = append(windows[start], b)
		}
	}
	return windows
}

func testQ5(t *testing.T) {
	var tied []bool
	for _, in := range []*input{busy(t), coarse(t)} {
		want := map[time.Time][]HotItem{}
		for start, bids := range tenSeconds(in, 2*time.Second) {
			groups := bidsBy(bids, func(b Bid) int64 { return b.Auction })
			var items []HotItem
			for auction, own := range groups {
				items = append(items, HotItem{Auction: auction, Bids: int64(len(own))})
			}
			lastBid := func(item HotItem) time.Time { return groups[item.Auction][item.Bids-1].DateTime }
			slices.SortFunc(items, func(a, b HotItem) int {
				return cmp.Or(cmp.Compare(b.Bids, a.Bids), lastBid(a).Compare(lastBid(b)), cmp.Compare(a.Auction, b.Auction))
			})
			most := items[0].Bids
			want[start] = slices.DeleteFunc(items, func(item HotItem) bool { return item.Bids < most })
			tied = append(tied, len(want[start]) > 1)
		}
		var updates *[]streams.Row[time.Time, []HotItem]
		checkTable(t, in, func(topology *streams.Topology) streams.KTable[time.Time, []HotItem] {
			hottest := Q5(topology)
			updates = collect(hottest.ToStream())
			return hottest
		}, rowsOf(want))
		if len(*updates) > 10*len(want) {
			t.Errorf("%d rows took %d updates", len(want), len(*updates))
		}
	}
	expectEach(t, tied, true, false)
}

func testQ7(t *testing.T) {
	var atTheEnd []bool
	for _, in := range []*input{busy(t), coarse(t)} {
		var want []streams.Row[time.Time, Bid]
		for start, bids := range tenSeconds(in, 10*time.Second) {
			highest, end := highestFirst(bids)[0].Price, start.Add(10*time.Second)
			for _, b := range in.Bids {
				if b.Price == highest && b.DateTime.Compare(start) >= 0 && b.DateTime.Compare(end) <= 0 {
					want = append(want, row(end, b))
					atTheEnd = append(atTheEnd, b.DateTime.Equal(end))
				}
			}
		}
		checkStream(t, in, Q7, want)
	}
	expectEach(t, atTheEnd, true, false)
}

func testQ19(t *testing.T) {
	for _, in := range []*input{busy(t), coarse(t)} {
		var want []streams.Row[int64, []Bid]
		for auction, bids := range bidsByAuction(in) {
			want = append(want, row(auction, highestFirst(bids)[:min(10, len(bids))]))
		}
		checkTable(t, in, Q19, want)
	}
}

func midnightBefore(b Bid) time.Time {
	year, month, day := b.DateTime.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// countByBand counts the different results of a function, which is given a bid and its index.
func countByBand(bids []Bid, of func(int, Bid) int64) (counts ByBand) {
	for band, prices := range [][2]int64{{0, 1 << 62}, {0, 10_000}, {10_000, 1_000_000}, {1_000_000, 1 << 62}} {
		seen := map[int64]bool{}
		for i, b := range bids {
			if prices[0] <= b.Price && b.Price < prices[1] {
				seen[of(i, b)] = true
			}
		}
		counts[band] = int64(len(seen))
	}
	return counts
}

func eachBid(i int, _ Bid) int64 { return int64(i) }

func activities[K comparable](in *input, key func(Bid) K) (rows []streams.Row[K, Activity]) {
	for key, bids := range bidsBy(in.Bids, key) {
		last := bids[len(bids)-1].DateTime
		rows = append(rows, row(key, Activity{
			Bids:         countByBand(bids, eachBid),
			Bidders:      countByBand(bids, func(_ int, b Bid) int64 { return b.Bidder }),
			Auctions:     countByBand(bids, func(_ int, b Bid) int64 { return b.Auction }),
			LatestMinute: time.Unix(last.Unix()/60*60, 0).UTC(),
		}))
	}
	return rows
}

func testQ15(t *testing.T) { checkTable(t, slow(t), Q15, activities(slow(t), midnightBefore)) }

func testQ16(t *testing.T) {
	checkTable(t, slow(t), Q16, activities(slow(t), func(b Bid) ChannelDay { return ChannelDay{Channel: b.Channel, Day: midnightBefore(b)} }))
}

func testQ17(t *testing.T) {
	var want []streams.Row[streams.Windowed[int64], Prices]
	for auction, all := range bidsByAuction(slow(t)) {
		for day, bids := range bidsBy(all, midnightBefore) {
			sorted := highestFirst(bids)
			p := Prices{Bids: countByBand(bids, eachBid), Min: sorted[len(bids)-1].Price, Max: sorted[0].Price}
			for _, b := range bids {
				p.Sum += b.Price
			}
			p.Mean = float64(p.Sum) / float64(len(bids))
			want = append(want, row(streams.Windowed[int64]{Key: auction, Start: day, End: day.AddDate(0, 0, 1)}, p))
		}
	}
	checkTable(t, slow(t), Q17, want)
}
