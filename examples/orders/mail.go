package main

import (
	"context"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

// A Mail confirms an order. Only its Body has free text, so the rest is safe in headers.
type Mail struct{ ID, To, Subject, Body string }

// A Mailer sends mail. After a crash it may be given one again, with the same ID.
// It marks a failure that will not pass with consumer.Permanent.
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

// SendMail sends the confirmations, several at a time, until ctx ends. One that fails is tried
// again for hours without holding up the others, and then goes to the topic mailer-dead-letters.
func SendMail(ctx context.Context, db *streambed.DB, mailer Mailer) error {
	send := func(ctx context.Context, _ *streambed.Tx, r streambed.Record[OrderKey, Mail]) error {
		return mailer.Send(ctx, r.Value)
	}
	return consumer.Work(ctx, db, confirmations, "mailer", send, nil)
}

// logMailer stands in for a mail server. It leaves the address out, since no erasure reaches a log.
type logMailer struct{}

func (logMailer) Send(_ context.Context, m Mail) error {
	log.Printf("mail: %s", m.Subject)
	return nil
}
