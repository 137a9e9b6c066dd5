package nexmark

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	// Each cycle of events has one person, then some auctions, and then bids.
	cycleEvents, cycleAuctions = 50, 3
	// firstID is that of the first person, and of the first auction.
	firstID = 1000
	// hotEvery is how many persons or auctions are made before another becomes the popular one.
	hotEvery = 100
	// An event refers to one of the latest persons or auctions, or to one of those that come next.
	recentPeople, recentAuctions, comingNext = 1000, 101, 10
	// auctionEvents is how many events the average auction lasts.
	auctionEvents    = 1666
	numberedChannels = 10_000
)

var (
	firstNames    = strings.Fields("Ada Bruno Chiara Dmitri Elif Farid Greta Hiro Imani Jonas Keiko")
	lastNames     = strings.Fields("Abara Berg Costa Dahl Eze Fischer Garcia Haddad Ito")
	cities        = strings.Fields("Tucson Mesa Fresno Oakland Boise Salem Eugene Spokane Tacoma Casper")
	states        = strings.Fields("AZ CA ID OR WA WY")
	namedChannels = strings.Fields("Google Facebook Baidu Apple")
)

// A generator makes a workload's events, which must be asked for in order.
type generator struct {
	workload Workload
	random   *rand.Rand
	// channels has the named ones, and then the numbered ones.
	channels []channel
	// lastPerson and lastAuction are numbers, which count from zero.
	lastPerson, lastAuction int64
}

type channel struct{ name, url string }

func newGenerator(w Workload) *generator {
	g := &generator{workload: w, random: rand.New(rand.NewPCG(w.Seed, 0)), lastPerson: -1, lastAuction: -1}
	for _, name := range namedChannels {
		g.channels = append(g.channels, channel{name, g.url()})
	}
	for i := range uint32(numberedChannels) {
		c := channel{fmt.Sprint("channel-", i), g.url()}
		if g.random.IntN(10) > 0 {
			id := int64(int32(bits.Reverse32(i)))
			c.url += fmt.Sprint("&channel_id=", max(id, -id))
		}
		g.channels = append(g.channels, c)
	}
	return g
}

func (g *generator) event(n int) Event {
	at := g.workload.timeOf(n)
	switch place := n % cycleEvents; {
	case place == 0:
		return Event{Person: g.person(at)}
	case place <= cycleAuctions:
		return Event{Auction: g.auction(at)}
	default:
		return Event{Bid: g.bid(at)}
	}
}

func (g *generator) person(at time.Time) *Person {
	g.lastPerson++
	digits := func() int { return g.random.IntN(10_000) }
	p := &Person{
		ID:           firstID + g.lastPerson,
		Name:         g.oneOf(firstNames) + " " + g.oneOf(lastNames),
		EmailAddress: g.text(7) + "@" + g.text(5) + ".com",
		CreditCard:   fmt.Sprintf("%04d %04d %04d %04d", digits(), digits(), digits(), digits()),
		City:         g.oneOf(cities),
		State:        g.oneOf(states),
		DateTime:     at,
	}
	p.Extra = g.padding(200 - 8 - len(p.Name+p.EmailAddress+p.CreditCard+p.City+p.State))
	return p
}

func (g *generator) auction(at time.Time) *Auction {
	g.lastAuction++
	longest := max(2*g.workload.span(auctionEvents).Milliseconds(), 1)
	a := &Auction{
		ID:          firstID + g.lastAuction,
		ItemName:    g.text(20),
		Description: g.text(100),
		InitialBid:  g.price(),
		DateTime:    at,
		Expires:     at.Add(time.Duration(1+g.random.Int64N(longest)) * time.Millisecond),
		Seller:      hot(g.lastPerson),
		Category:    10 + g.random.Int64N(5),
	}
	a.Reserve = a.InitialBid + g.price()
	if g.random.IntN(4) == 0 {
		a.Seller = g.recent(g.lastPerson, recentPeople)
	}
	a.Extra = g.padding(500 - 48 - len(a.ItemName) - len(a.Description))
	return a
}

// bid adds firstID to a bidder once, so that bidders are persons. The reference generator adds it twice.
func (g *generator) bid(at time.Time) *Bid {
	b := &Bid{Auction: hot(g.lastAuction), Bidder: hot(g.lastPerson) + 1, Price: g.price(), DateTime: at, Extra: g.padding(100 - 32)}
	if g.random.IntN(2) == 0 {
		b.Auction = g.recent(g.lastAuction, recentAuctions)
	}
	if g.random.IntN(4) == 0 {
		b.Bidder = g.recent(g.lastPerson, recentPeople)
	}
	from := g.channels[:len(namedChannels)]
	if g.random.IntN(2) == 0 {
		from = g.channels[len(namedChannels):]
	}
	c := from[g.random.IntN(len(from))]
	b.Channel, b.URL = c.name, c.url
	return b
}

// hot returns the id of the popular person or auction, given the number of the last.
func hot(last int64) int64 { return firstID + last - last%hotEvery }

// recent returns the id of one of the latest persons or auctions, or of one that is about to be made.
func (g *generator) recent(last, latest int64) int64 {
	first := max(last-latest+1, 0)
	return firstID + first + g.random.Int64N(last+comingNext-first+1)
}

func (g *generator) price() int64 {
	return int64(math.Round(100 * math.Pow(10, 6*g.random.Float64())))
}

func (g *generator) oneOf(choices []string) string { return choices[g.random.IntN(len(choices))] }

func (g *generator) letters(count int) []byte {
	letters := make([]byte, count)
	for i := range letters {
		letters[i] = 'a' + byte(g.random.IntN(26))
	}
	return letters
}

// text returns words that are shorter than limit together.
func (g *generator) text(limit int) string {
	letters := g.letters(3 + g.random.IntN(limit-3))
	for i := range letters {
		if g.random.IntN(13) == 0 {
			letters[i] = ' '
		}
	}
	return strings.TrimSpace(string(letters))
}

// padding returns a number of letters that is within a fifth of size.
func (g *generator) padding(size int) string {
	spread := (size + 2) / 5
	return string(g.letters(size - spread + g.random.IntN(2*spread)))
}

func (g *generator) url() string {
	directory := func() string { return strings.ReplaceAll(g.text(5), " ", "_") }
	return "https://www.nexmark.com/" + directory() + "/" + directory() + "/" + directory() + "/item.htm?query=1"
}
