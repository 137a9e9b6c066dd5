package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// A Mail confirms an order. Only its Body has free text, so the rest is safe in headers.
type Mail struct{ ID, To, Subject, Body string }

// A Mailer sends mail. After a crash it may be given one again, with the same ID.
type Mailer interface {
	Send(ctx context.Context, m Mail) error
}

func confirmation(_ OrderKey, o Order) Mail {
	return Mail{
		ID:      o.ID,
		To:      o.Email,
		Subject: "Your order " + o.ID,
		Body:    fmt.Sprintf("Thank you for ordering %d of %s.\n\n%s", o.Quantity, o.Product, o.Note),
	}
}

// StartMail sends the confirmations. It is an application of its own, so that orders do not wait
// for a slow mail server. Mail that cannot be sent goes to the topic mail-dead-letters.
func StartMail(ctx context.Context, db *streambed.DB, mailer Mailer) (*streams.App, error) {
	t := streams.New("mail")
	streams.Do(streams.From(t, confirmations), func(ctx context.Context, _ OrderKey, m Mail) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // an erasure waits for the call
		defer cancel()
		return mailer.Send(ctx, m)
	})
	return streams.Start(ctx, db, t, &streams.Options{OnFailure: streams.DeadLetter})
}

// logMailer stands in for a mail server. It leaves the address out, since no erasure reaches a log.
type logMailer struct{}

func (logMailer) Send(_ context.Context, m Mail) error {
	log.Printf("mail: %s", m.Subject)
	return nil
}
