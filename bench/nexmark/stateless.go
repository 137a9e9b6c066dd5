package nexmark

import (
	"regexp"
	"strings"
	"time"

	"github.com/streambed/streambed/streams"
)

// A ShortBid is a bid without its channel and URL.
type ShortBid struct {
	Auction, Bidder, Price int64
	DateTime               time.Time
	Extra                  string
}

// Q0 passes the bids through.
func Q0(t *streams.Topology) streams.KStream[int64, ShortBid] {
	return streams.MapValues(streams.From(t, Bids), func(_ int64, b Bid) ShortBid {
		return ShortBid{b.Auction, b.Bidder, b.Price, b.DateTime, b.Extra}
	})
}

// A EuroBid is a bid whose price has been converted.
type EuroBid struct {
	Auction, Bidder int64
	Euros           float64
	DateTime        time.Time
	Extra           string
}

func inEuros(_ int64, b Bid) EuroBid {
	return EuroBid{b.Auction, b.Bidder, 0.908 * float64(b.Price), b.DateTime, b.Extra}
}

// Q1 converts each bid's price from dollars to euros.
func Q1(t *streams.Topology) streams.KStream[int64, EuroBid] {
	return streams.MapValues(streams.From(t, Bids), inEuros)
}

// Q2 yields the prices that are bid in every 123rd auction.
func Q2(t *streams.Topology) streams.KStream[int64, int64] {
	chosen := streams.From(t, Bids).Filter(func(auction int64, _ Bid) bool { return auction%123 == 0 })
	return streams.MapValues(chosen, func(_ int64, b Bid) int64 { return b.Price })
}

// A LabelledBid has the part of the day in which it was made, and how often its Extra has the letter c.
type LabelledBid struct {
	Bid       EuroBid
	TimeOfDay string
	Cs        int
}

// Q14 labels the bids of over a million euros and under fifty million.
func Q14(t *streams.Topology) streams.KStream[int64, LabelledBid] {
	large := Q1(t).Filter(func(_ int64, b EuroBid) bool { return b.Euros > 1e6 && b.Euros < 50e6 })
	return streams.MapValues(large, func(_ int64, b EuroBid) LabelledBid {
		label := "other"
		switch hour := b.DateTime.UTC().Hour(); {
		case hour >= 8 && hour <= 18:
			label = "day"
		case hour >= 20 || hour <= 6:
			label = "night"
		}
		return LabelledBid{b, label, strings.Count(b.Extra, "c")}
	})
}

// A ChannelBid is a bid with the id of its channel.
type ChannelBid struct {
	Auction, Bidder, Price int64
	Channel, ChannelID     string
}

// Q21 finds each bid's channel id, by the channel's name or else in the URL. It drops the bids that have none.
func Q21(t *streams.Topology) streams.KStream[int64, ChannelBid] {
	ids := map[string]string{"apple": "0", "google": "1", "facebook": "2", "baidu": "3"}
	parameter := regexp.MustCompile(`&channel_id=([^&]*)`)
	bids := streams.MapValues(streams.From(t, Bids), func(_ int64, b Bid) ChannelBid {
		id, named := ids[strings.ToLower(b.Channel)]
		if !named {
			if match := parameter.FindStringSubmatch(b.URL); match != nil {
				id = match[1]
			}
		}
		return ChannelBid{b.Auction, b.Bidder, b.Price, b.Channel, id}
	})
	return bids.Filter(func(_ int64, b ChannelBid) bool { return b.ChannelID != "" })
}

// A DirectoryBid is a bid with the directories of its URL.
type DirectoryBid struct {
	Auction, Bidder, Price int64
	Channel                string
	Directories            [3]string
}

// Q22 splits each bid's URL.
func Q22(t *streams.Topology) streams.KStream[int64, DirectoryBid] {
	return streams.MapValues(streams.From(t, Bids), func(_ int64, b Bid) DirectoryBid {
		parts := strings.Split(b.URL, "/") // "https:", "", the host, and then the path
		return DirectoryBid{b.Auction, b.Bidder, b.Price, b.Channel, [3]string(parts[3:6])}
	})
}
