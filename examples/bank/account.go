package main

import (
	"errors"
	"fmt"

	"github.com/streambed/streambed"
)

// An Event is something that happened to an account. Its String tells the owner.
type Event interface{ fmt.Stringer }

type (
	opened    struct{ Owner string }
	deposited struct{ Cents int64 }
	withdrawn struct{ Cents int64 }
	sent      struct {
		Cents int64
		To    string
	}
	received struct {
		Cents int64
		From  string
	}
)

func (e opened) String() string    { return "opened for " + e.Owner }
func (e deposited) String() string { return fmt.Sprintf("deposited %d cents", e.Cents) }
func (e withdrawn) String() string { return fmt.Sprintf("withdrew %d cents", e.Cents) }
func (e sent) String() string      { return fmt.Sprintf("sent %d cents to %s", e.Cents, e.To) }
func (e received) String() string  { return fmt.Sprintf("received %d cents from %s", e.Cents, e.From) }

// An Account is the sum of its events. It is never stored.
type Account struct {
	Owner string `json:"owner"`
	Cents int64  `json:"cents"`
	// Version is that of the latest event, so it is zero until the account is opened.
	Version streambed.Version `json:"-"`
}

// after returns the account once e has happened. It checks no rule, so that old
// events replay whatever the rules have become.
func (a Account) after(e Event) Account {
	switch e := e.(type) {
	case opened:
		a.Owner = e.Owner
	case deposited:
		a.Cents += e.Cents
	case received:
		a.Cents += e.Cents
	case withdrawn:
		a.Cents -= e.Cents
	case sent:
		a.Cents -= e.Cents
	}
	return a
}

// maxCents bounds amounts and balances, so that their sum cannot overflow and a
// JavaScript client reads them exactly.
const maxCents = 1e15

var (
	errNoAccount = errors.New("there is no such account")
	errExists    = errors.New("the account is already open")
	errOverdrawn = errors.New("the account has too little money")
	errFull      = errors.New("the account cannot hold that much")
)

// allows holds the rules of the bank: it says why e must not happen next.
func (a Account) allows(e Event) error {
	_, opens := e.(opened)
	next := a.after(e)
	switch {
	case opens && a.Version != 0:
		return errExists
	case !opens && a.Version == 0:
		return errNoAccount
	case next.Cents < 0:
		return errOverdrawn
	case next.Cents > maxCents:
		return errFull
	}
	return nil
}
