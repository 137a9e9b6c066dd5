package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/mail"
	"regexp"
	"time"
)

// A Request is what a customer asks for.
type Request struct {
	Email   string `json:"email"`
	Product string `json:"product"`
	// Quantity was once stored as "count". The alias reads the orders from then.
	Quantity int64  `json:"quantity" streambed:"alias:count"`
	Note     string `json:"note,omitempty"`
}

// An Order is a request that was accepted.
type Order struct {
	ID string `json:"id"`
	Request
	Placed    time.Time `json:"placed"`
	Cancelled bool      `json:"cancelled"`
}

// An OrderKey begins with the customer, so that a prefix chooses one customer's orders.
type OrderKey struct{ Customer, ID string }

// orderID makes an order its own record of the idempotency key: a retry finds the order
// under the same id, and nothing else is there to expire or to erase.
func orderID(customer, idempotencyKey string) string {
	sum := sha256.Sum256([]byte(customer + "/" + idempotencyKey))
	return hex.EncodeToString(sum[:16])
}

var (
	errBadRequest = errors.New("bad request")
	errNoOrder    = errors.New("there is no such order")
	errKeyReused  = errors.New("this Idempotency-Key was used for another order")
)

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%w: %s", errBadRequest, problem)
}

// A name is safe as it is in a URL and in a header.
var name = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func checkName(what, s string) error {
	return require(name.MatchString(s), what+" must be 1 to 64 letters, digits, '-' or '_'")
}

func (r Request) check() error {
	address, err := mail.ParseAddress(r.Email)
	isAddress := err == nil && address.Address == r.Email && len(r.Email) <= 254
	return errors.Join(
		require(isAddress, `"email" must be an address, such as ada@example.com`),
		checkName(`"product"`, r.Product),
		require(r.Quantity >= 1 && r.Quantity <= 1000, `"quantity" must be from 1 to 1000`),
		require(len(r.Note) <= 1000, `"note" must be at most 1000 bytes`))
}
