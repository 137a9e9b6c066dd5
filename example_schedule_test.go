package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streambedtest"
)

func ExampleTopic_Schedule() {
	ctx := context.Background()
	clock := streambedtest.NewClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	db, err := streambed.OpenMemory(&streambed.Options{Clock: clock})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	invoices := streambed.Topic[string, string]{Name: "invoices"}
	reminders := streambed.Topic[string, string]{Name: "reminders"}

	// Each invoice is stored together with its reminder.
	for _, customer := range []string{"ada", "bob"} {
		err = errors.Join(err, db.Update(ctx, func(tx *streambed.Tx) error {
			reminder := streambed.Message[string, string]{Key: customer, Value: "please pay"}
			return errors.Join(
				invoices.Append(tx, customer, "sent"),
				reminders.Schedule(tx, "remind-"+customer, clock.Now().AddDate(0, 0, 3), reminder))
		}))
	}
	// Ada pays in time.
	err = errors.Join(err, db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(invoices.Append(tx, "ada", "paid"), reminders.Unschedule(tx, "remind-ada"))
	}))
	if err != nil {
		fmt.Println(err)
	}

	clock.Advance(72 * time.Hour)
	for r, err := range reminders.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(r.Time.Format(time.DateOnly), r.Key, r.Value, err)
	}
	// Output: 2030-01-04 bob please pay <nil>
}
