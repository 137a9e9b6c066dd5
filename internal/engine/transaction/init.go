package transaction

import (
	"bytes"
	"context"
	"math"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

const (
	maxTimeout = 6 * time.Hour
	maxIDBytes = math.MaxInt16

	// idExpiry is how long an idle id is remembered at least.
	idExpiry = 7 * 24 * time.Hour
	// expiryScanIDs is how many ids each Init looks over for expired ones. So they go faster than they come.
	expiryScanIDs = 32
)

// Init gives an id to a new producer, fences the one before, and aborts that one's transaction.
// A client that only wants a new epoch for itself says which producer it is, and is refused if it has
// been fenced by another (KIP-360). Others give NoProducer. The ops in also join the commit.
func (c *Coordinator) Init(ctx context.Context, id string, timeout time.Duration, was Producer, also ...store.Op) (Producer, error) {
	switch {
	case id == "" || len(id) > maxIDBytes || !utf8.ValidString(id):
		return NoProducer, errs.New(errs.Invalid, "%.300q is not a transactional id; use 1 to %d bytes of UTF-8", id, maxIDBytes)
	case timeout < time.Millisecond || timeout > maxTimeout:
		return NoProducer, ErrTimeout
	}
	decide := func(_ *store.Writer, s *status, found bool) error {
		switch {
		case !found:
			*s = status{Producer: NewProducer(), Previous: was}
		case was == NoProducer || was == s.Producer:
			s.raiseEpoch(was)
			s.State = Empty
		case was != s.Previous:
			return ErrFenced
		}
		s.TimeoutMillis = int32(timeout.Milliseconds())
		return nil
	}
	// The search comes first, so that it cannot remove what this call stores.
	return c.change(ctx, id, decide, append(also, c.expireIDs())...)
}

// expireIDs returns the op that removes the expired ones among the next few ids.
func (c *Coordinator) expireIDs() store.Op {
	var expired [][]byte
	var next []byte
	check := func(w *store.Writer) error {
		expired = nil
		next = nil
		from := c.expiryFrom
		if from == nil {
			from = statusPrefix()
		}
		left := expiryScanIDs
		return store.Scan(c.store, from, store.After(statusPrefix()), func(key, value []byte) error {
			if left == 0 {
				next = bytes.Clone(key)
				return store.Stop
			}
			left--
			s, err := decodeStatus("", value) // Verify reports damage, which must not stop other ids
			if err == nil && s.State != Ongoing && c.timeOf(s.Updated) < w.Time-idExpiry.Milliseconds() {
				expired = append(expired, bytes.Clone(key))
			}
			return nil
		})
	}
	return store.Funcs{OnCheck: check, OnApply: func(w *store.Writer) {
		c.expiryFrom = next
		for _, key := range expired {
			w.Delete(key)
		}
	}}
}

// timeOf returns when a moment was, corrected for the clock's steps since.
func (c *Coordinator) timeOf(m moment) int64 {
	at, _ := c.tracker.Arrival(m.Commit, m.Time)
	return at
}
