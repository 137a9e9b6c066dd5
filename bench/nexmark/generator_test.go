package nexmark

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

func TestASeedFixesTheEvents(t *testing.T) {
	events := func(seed uint64) (text string) {
		for e := range (Workload{Seed: seed, Events: 100}).All() {
			text += fmt.Sprint(e.Person, e.Auction, e.Bid)
		}
		return text
	}
	expect.Equal(t, events(1), events(1))
	expect.Equal(t, events(1) == events(2), false, "whether two seeds agree")
}

// A census has how often each property of the events held, and how often it was asked.
type census map[string][2]float64

func (c census) count(property string, holds bool) {
	counts := c[property]
	counts[1]++
	if holds {
		counts[0]++
	}
	c[property] = counts
}

func within[T int | int64 | time.Duration](value, least, most T) bool {
	return least <= value && value <= most
}

func TestTheEventsHaveTheBenchmarksShape(t *testing.T) {
	start := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	c := census{}
	var n int
	var person, auction int64
	for e := range (Workload{Events: 100_000}).All() {
		at := start.Add(time.Duration(n/10) * time.Millisecond)
		switch p, a, b := e.Person, e.Auction, e.Bid; {
		case n%50 == 0:
			person = 1000 + int64(n/50)
			c.count("a person is sound", p.ID == person && p.DateTime.Equal(at) && len(p.CreditCard) == 19)
			c.count("a person is in Oregon", p.State == "OR")
		case n%50 <= 3:
			auction = 1000 + int64(n/50*3+n%50-1)
			c.count("an auction is sound", a.ID == auction && a.DateTime.Equal(at) && a.Reserve > a.InitialBid &&
				within(a.Expires.Sub(at), time.Millisecond, 333*time.Millisecond) && within(a.Seller, max(person-999, 1000), person+10))
			c.count("an auction is in category 10", a.Category == 10)
			c.count("a seller is hot", a.Seller == person/100*100)
		default:
			c.count("a bid is sound", b.DateTime.Equal(at) && within(len(b.Extra), 54, 81) && within(b.Price, 100, 100_000_000) &&
				within(b.Auction, max(auction-100, 1000), auction+10) && within(b.Bidder, max(person-999, 1000), person+10))
			c.count("an auction is hot", b.Auction == auction/100*100)
			c.count("a bidder is hot", b.Bidder == person/100*100+1)
			c.count("a price is under 10,000", b.Price < 10_000)
			c.count("a channel is named", slices.Contains(namedChannels, b.Channel))
			c.count("a URL has an id", strings.Contains(b.URL, "&channel_id="))
		}
		n++
	}
	for property, want := range map[string]float64{
		"a person is sound": 1, "an auction is sound": 1, "a bid is sound": 1, "a person is in Oregon": 1.0 / 6,
		"an auction is in category 10": 0.2, "a seller is hot": 0.75, "an auction is hot": 0.5, "a bidder is hot": 0.75,
		"a price is under 10,000": 1.0 / 3, "a channel is named": 0.5, "a URL has an id": 0.45,
	} {
		got := c[property][0] / c[property][1]
		if fits := got == want || want < 1 && math.Abs(got-want) < 0.025; !fits {
			t.Errorf("%s in %.4f of the cases, want %.4f", property, got, want)
		}
	}
}

func TestAWorkloadWithANegativeRateIsRefused(t *testing.T) {
	expect.ErrorText(t, Workload{Events: 1, PerSecond: -1}.Load(t.Context(), streambedtest.Open(t)), "not negative")
}
