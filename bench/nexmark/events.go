package nexmark

import (
	"time"

	"github.com/streambed/streambed"
)

// A Person has joined the site.
type Person struct {
	ID                             int64
	Name, EmailAddress, CreditCard string
	City, State                    string
	DateTime                       time.Time
	Extra                          string
}

// An Auction has been opened. It takes bids from DateTime to Expires, both included.
type Auction struct {
	ID                    int64
	ItemName, Description string
	InitialBid, Reserve   int64
	DateTime, Expires     time.Time
	Seller, Category      int64
	Extra                 string
}

// A Bid has been made. It may come before its auction, or after that has expired.
type Bid struct {
	Auction, Bidder, Price int64
	Channel, URL           string
	DateTime               time.Time
	Extra                  string
}

// An Event has exactly one of its fields set.
type Event struct {
	Person  *Person
	Auction *Auction
	Bid     *Bid
}

// The topics of the events. A record's timestamp is its DateTime.
var (
	// People are keyed by their ids.
	People = streambed.Topic[int64, Person]{Name: "people"}
	// Auctions are keyed by their ids.
	Auctions = streambed.Topic[int64, Auction]{Name: "auctions"}
	// Bids are keyed by their auctions.
	Bids = streambed.Topic[int64, Bid]{Name: "bids"}
	// SideInput has the fixed rows that [Q13] looks up.
	SideInput = streambed.Topic[int64, string]{Name: "side-input"}
)

// sideInputRows is how many rows SideInput has. Their keys count from zero.
const sideInputRows = 10_000
