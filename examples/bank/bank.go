package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
)

// events is keyed by account. The tags are stored, and the Go names are not.
var events = streambed.Topic[string, Event]{
	Name: "account-events",
	Value: codec.Union(
		codec.CaseOf[Event]("opened", opened{}),
		codec.CaseOf[Event]("deposited", deposited{}),
		codec.CaseOf[Event]("withdrawn", withdrawn{}),
		codec.CaseOf[Event]("sent", sent{}),
		codec.CaseOf[Event]("received", received{}),
	),
	Config: streambed.TopicConfig{Partitions: 4, IndexKeys: true},
}

// A Bank keeps accounts. It needs no lock: Expect fails the later of two writers.
type Bank struct{ db *streambed.DB }

// Account replays an account's events.
func (b Bank) Account(ctx context.Context, id string) (Account, error) {
	var a Account
	err := b.catchUp(ctx, id, &a)
	if err == nil && a.Version == 0 {
		err = fmt.Errorf("%s: %w", id, errNoAccount)
	}
	return a, err
}

// catchUp applies the events that a has not seen.
func (b Bank) catchUp(ctx context.Context, id string, a *Account) error {
	for record, err := range events.HistoryAfter(ctx, b.db, id, a.Version) {
		if err != nil {
			return err
		}
		*a = a.after(record.Value)
		a.Version = record.Version()
	}
	return nil
}

// An Entry proposes an event for an account.
type Entry struct {
	ID    string
	Event Event
	// If, unless nil, must accept the version that the account is at.
	If func(streambed.Version) bool
}

var errChanged = errors.New("the account has changed")

// Post records entries, which are for different accounts: all of them or none.
// It returns the accounts as that left them.
func (b Bank) Post(ctx context.Context, entries ...Entry) ([]Account, error) {
	accounts := make([]Account, len(entries))
	// A conflict means that another writer succeeded, and that its events can be
	// read. So the loop tries again at once, until ctx ends.
	for {
		for i, entry := range entries {
			if err := b.check(ctx, entry, &accounts[i]); err != nil {
				return nil, fmt.Errorf("%s: %w", entry.ID, err)
			}
		}
		if after, err := b.commit(ctx, entries, accounts); !errors.Is(err, streambed.ErrConflict) {
			return after, err
		}
	}
}

// check brings a up to date, and says why it cannot take the entry.
func (b Bank) check(ctx context.Context, entry Entry, a *Account) error {
	if err := b.catchUp(ctx, entry.ID, a); err != nil {
		return err
	}
	if entry.If != nil && !entry.If(a.Version) {
		return errChanged
	}
	return a.allows(entry.Event)
}

// commit writes each event and its notice, if every account is still as it was checked.
func (b Bank) commit(ctx context.Context, entries []Entry, before []Account) ([]Account, error) {
	after := make([]Account, len(entries))
	positions := make([]*streambed.Position, len(entries))
	err := b.db.Update(ctx, func(tx *streambed.Tx) (err error) {
		for i, entry := range entries {
			after[i] = before[i].after(entry.Event)
			positions[i], err = events.Write(tx, streambed.Message[string, Event]{Key: entry.ID, Value: entry.Event})
			err = errors.Join(err,
				events.Expect(tx, entry.ID, before[i].Version),
				outbox.Append(tx, entry.ID, Notice{To: after[i].Owner, Text: entry.ID + ": " + entry.Event.String()}))
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, position := range positions {
		after[i].Version = position.Version()
	}
	return after, nil
}
