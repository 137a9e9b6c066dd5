package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
)

func ExampleWork() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	mails := streambed.Topic[string, string]{Name: "mails"}
	sent := streambed.Topic[string, string]{Name: "sent"}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(mails.Append(tx, "ada", "welcome"), mails.Append(tx, "ada", "invoice"))
	})
	if err != nil {
		log.Fatal(err)
	}

	// The welcome fails once. The invoice has the same key, so it waits.
	send := func(ctx context.Context, tx *streambed.Tx, r streambed.Record[string, string]) error {
		fmt.Println(r.Value, "attempt", consumer.Attempt(ctx))
		if r.Value == "welcome" && consumer.Attempt(ctx) == 1 {
			return errors.New("the mail server is busy")
		}
		if r.Value == "invoice" {
			stop()
		}
		return sent.Append(tx, r.Key, r.Value) // committed with the acknowledgement
	}
	err = consumer.Work(ctx, db, mails, "mailer", send, &consumer.WorkOptions{
		Backoff: func(attempt int) time.Duration { return time.Duration(attempt) * time.Millisecond },
	})
	fmt.Println(err)

	for r, err := range sent.ScanAll(context.Background(), db) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("sent", r.Value)
	}
	// Output:
	// welcome attempt 1
	// welcome attempt 2
	// invoice attempt 1
	// context canceled
	// sent welcome
	// sent invoice
}

func ExamplePermanent() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	mails := streambed.Topic[string, string]{Name: "mails"}
	if err := db.Update(ctx, func(tx *streambed.Tx) error { return mails.Append(tx, "bob", "welcome") }); err != nil {
		log.Fatal(err)
	}

	send := func(context.Context, *streambed.Tx, streambed.Record[string, string]) error {
		return consumer.Permanent(errors.New("there is no such address"))
	}
	go func() {
		if err := consumer.Work(ctx, db, mails, "mailer", send, nil); !errors.Is(err, streambed.ErrClosed) {
			log.Print(err)
		}
	}()

	for letter, err := range db.Follow(ctx, streambed.Seq{}, "mailer-dead-letters") {
		if err != nil {
			log.Fatal(err)
		}
		reason := letter.Headers[len(letter.Headers)-1]
		fmt.Printf("%s %s\n%s: %s\n", letter.Key, letter.Value, reason.Key, reason.Value)
		break
	}
	// Output:
	// bob welcome
	// streambed.error: there is no such address
}
