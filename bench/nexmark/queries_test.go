package nexmark

import (
	"encoding/csv"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// Each check computes a query's result from the whole input, and shares no code with the query.
var checks = map[string]func(*testing.T){
	"q0": testQ0, "q1": testQ1, "q2": testQ2, "q3": testQ3, "q8": testQ8, "q10": testQ10, "q11": testQ11, "q12": testQ12,
	"q13": testQ13, "q14": testQ14, "q18": testQ18, "q20": testQ20, "q21": testQ21, "q22": testQ22,
}

// fromBids returns a row for each bid that f keeps.
func fromBids[V any](in *input, f func(Bid) (_ V, keep bool)) (rows []streams.Row[int64, V]) {
	for _, b := range in.Bids {
		if value, keep := f(b); keep {
			rows = append(rows, row(b.Auction, value))
		}
	}
	return rows
}

func testQ0(t *testing.T) {
	checkStream(t, busy(t), Q0, fromBids(busy(t), func(b Bid) (ShortBid, bool) {
		return ShortBid{Auction: b.Auction, Bidder: b.Bidder, Price: b.Price, DateTime: b.DateTime, Extra: b.Extra}, true
	}))
}

func converted(b Bid) EuroBid {
	return EuroBid{Auction: b.Auction, Bidder: b.Bidder, Euros: float64(b.Price) * 0.908, DateTime: b.DateTime, Extra: b.Extra}
}

func testQ1(t *testing.T) {
	checkStream(t, busy(t), Q1, fromBids(busy(t), func(b Bid) (EuroBid, bool) { return converted(b), true }))
}

func testQ2(t *testing.T) {
	checkStream(t, busy(t), Q2, fromBids(busy(t), func(b Bid) (int64, bool) { return b.Price, b.Auction/123*123 == b.Auction }))
}

func testQ3(t *testing.T) {
	in := busy(t)
	var want []streams.Row[int64, LocalItem]
	var sellerCameFirst []bool
	for _, a := range in.Auctions {
		for _, p := range in.People {
			if a.Seller == p.ID && a.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
				want = append(want, row(p.ID, LocalItem{Name: p.Name, City: p.City, State: p.State, Auction: a.ID}))
				sellerCameFirst = append(sellerCameFirst, p.DateTime.Before(a.DateTime))
			}
		}
	}
	expectEach(t, sellerCameFirst, true, false)
	checkStream(t, in, Q3, want)
}

// expectEach makes sure that the input has each of a query's cases.
func expectEach[T comparable](t *testing.T, seen []T, cases ...T) {
	t.Helper()
	for _, c := range cases {
		if !slices.Contains(seen, c) {
			t.Fatalf("the input lacks the case %v", c)
		}
	}
}

func testQ8(t *testing.T) {
	in := busy(t)
	var want []streams.Row[streams.Windowed[int64], string]
	var cases []string
	for _, p := range in.People {
		start := p.DateTime.Truncate(10 * time.Second)
		var inside, outside int
		for _, a := range in.Auctions {
			switch {
			case a.Seller != p.ID:
			case a.DateTime.Truncate(10 * time.Second).Equal(start):
				inside++
			default:
				outside++
			}
		}
		cases = append(cases, fmt.Sprint(min(inside, 2), " inside, ", min(outside, 1), " outside"))
		if inside > 0 {
			want = append(want, row(streams.Windowed[int64]{Key: p.ID, Start: start, End: start.Add(10 * time.Second)}, p.Name))
		}
	}
	expectEach(t, cases, "0 inside, 1 outside", "1 inside, 0 outside", "2 inside, 1 outside")
	checkStream(t, in, Q8, want)
}

func testQ10(t *testing.T) {
	in, dir := busy(t), t.TempDir()
	var got, want []string
	for _, b := range in.Bids {
		file := b.DateTime.Format("2006-01-02/15-04.csv")
		want = append(want, fmt.Sprintf("%s [%d %d %d %s %s]", file, b.Auction, b.Bidder, b.Price, b.DateTime.Format(time.RFC3339Nano), b.Extra))
	}
	files := &CSVFiles{Dir: dir}
	topology := newTopology(t)
	Q10(topology, files)
	in.run(t, topology)
	defer func() { expect.OK(t, files.Close()) }() // What is committed must be in the files without it.

	names, err := fs.Glob(os.DirFS(dir), "*/*")
	expect.OK(t, err)
	expect.Equal(t, names, []string{"2025-03-01/23-59.csv", "2025-03-02/00-00.csv"})
	for _, name := range names {
		text, err := fs.ReadFile(os.DirFS(dir), name)
		expect.OK(t, err)
		records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		expect.OK(t, err)
		for _, fields := range records {
			got = append(got, fmt.Sprintf("%s %v", name, fields))
		}
	}
	compare(t, got, want)
}

func testQ11(t *testing.T) {
	in := busy(t)
	var want []streams.Row[streams.Windowed[int64], int64]
	latest := map[int64]int{} // each bidder's last session, as an index of want
	for _, b := range in.Bids {
		i, ok := latest[b.Bidder]
		if !ok || b.DateTime.Sub(want[i].Key.End) > 10*time.Second {
			i = len(want)
			latest[b.Bidder] = i
			want = append(want, row(streams.Windowed[int64]{Key: b.Bidder, Start: b.DateTime}, int64(0)))
		}
		want[i].Key.End = b.DateTime
		want[i].Value++
	}
	if len(want) == len(latest) {
		t.Fatal("no bidder has a second session")
	}
	checkStream(t, in, Q11, want)
}

// testQ12 writes a thousand bids every seven seconds of a manual clock.
func testQ12(t *testing.T) {
	now := time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)
	clock := streambedtest.NewClock(now)
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topology := newTopology(t)
	got := collect(Q12(topology))
	app, err := streams.Start(t.Context(), db, topology, nil)
	expect.OK(t, err)

	want := map[streams.Windowed[int64]]int64{}
	for bids := range slices.Chunk(busy(t).Bids, 1000) {
		start := now.Truncate(10 * time.Second)
		expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
			for _, b := range bids {
				want[streams.Windowed[int64]{Key: b.Bidder, Start: start, End: start.Add(10 * time.Second)}]++
				expect.OK(t, Event{Bid: &b}.Write(tx))
			}
			return nil
		}))
		expect.OK(t, app.CatchUp(t.Context()))
		now = now.Add(7 * time.Second)
		clock.Advance(7 * time.Second)
	}
	expect.OK(t, app.AdvanceTo(t.Context(), now.Add(10*time.Second)))
	expect.OK(t, app.Close())
	compare(t, lines(*got), lines(rowsOf(want)))
}

func testQ13(t *testing.T) {
	checkStream(t, busy(t), Q13, fromBids(busy(t), func(b Bid) (EnrichedBid, bool) {
		return EnrichedBid{Bid: b, Value: fmt.Sprint(b.Auction % 10_000)}, true
	}))
}

func testQ14(t *testing.T) {
	byHour := slices.Concat(slices.Repeat([]string{"night"}, 7), []string{"other"},
		slices.Repeat([]string{"day"}, 11), []string{"other"}, slices.Repeat([]string{"night"}, 4))
	var labels []string
	want := fromBids(slow(t), func(b Bid) (LabelledBid, bool) {
		cs := len(b.Extra) - len(strings.ReplaceAll(b.Extra, "c", ""))
		keep := b.Price*908 > 1_000_000_000 && b.Price*908 < 50_000_000_000
		if keep {
			labels = append(labels, byHour[b.DateTime.Hour()])
		}
		return LabelledBid{Bid: converted(b), TimeOfDay: byHour[b.DateTime.Hour()], Cs: cs}, keep
	})
	expectEach(t, labels, "day", "night", "other")
	checkStream(t, slow(t), Q14, want)
}

func testQ18(t *testing.T) {
	want := map[BidderInAuction]Bid{}
	for _, b := range busy(t).Bids { // which are in the order of their times
		want[BidderInAuction{Bidder: b.Bidder, Auction: b.Auction}] = b
	}
	checkTable(t, busy(t), Q18, rowsOf(want))
}

func testQ20(t *testing.T) {
	in := busy(t)
	var bidCameFirst []bool
	want := fromBids(in, func(b Bid) (ExpandedBid, bool) {
		i := slices.IndexFunc(in.Auctions, func(a Auction) bool { return a.ID == b.Auction && a.Category == 10 })
		if i < 0 {
			return ExpandedBid{}, false
		}
		bidCameFirst = append(bidCameFirst, b.DateTime.Before(in.Auctions[i].DateTime))
		return ExpandedBid{Bid: b, Auction: in.Auctions[i]}, true
	})
	expectEach(t, bidCameFirst, true, false)
	checkStream(t, in, Q20, want)
}

func parseURL(t *testing.T, b Bid) *url.URL {
	parsed, err := url.Parse(b.URL)
	expect.OK(t, err)
	return parsed
}

func testQ21(t *testing.T) {
	var ids []string
	want := fromBids(busy(t), func(b Bid) (ChannelBid, bool) {
		id := parseURL(t, b).Query().Get("channel_id")
		if i := slices.Index([]string{"Apple", "Google", "Facebook", "Baidu"}, b.Channel); i >= 0 {
			id = fmt.Sprint(i)
		}
		ids = append(ids, id)
		return ChannelBid{Auction: b.Auction, Bidder: b.Bidder, Price: b.Price, Channel: b.Channel, ChannelID: id}, id != ""
	})
	expectEach(t, ids, "", "0", "1", "2", "3")
	checkStream(t, busy(t), Q21, want)
}

func testQ22(t *testing.T) {
	checkStream(t, busy(t), Q22, fromBids(busy(t), func(b Bid) (DirectoryBid, bool) {
		want := DirectoryBid{Auction: b.Auction, Bidder: b.Bidder, Price: b.Price, Channel: b.Channel}
		rest := parseURL(t, b).Path[1:]
		for i := range want.Directories {
			want.Directories[i], rest, _ = strings.Cut(rest, "/")
		}
		return want, true
	}))
}
