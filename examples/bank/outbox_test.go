package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streambedtest"
)

func TestAnUndecodableNoticeBecomesOneDeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		// As a Kafka client might write them: the field "to" holds a number.
		misfits := streambed.Topic[string, []byte]{Name: outbox.Name}
		err := db.Update(t.Context(), func(tx *streambed.Tx) error {
			return errors.Join(outbox.Append(tx, "a", Notice{To: "ada"}), misfits.Append(tx, "x", []byte("\x81\xa2to\x01")),
				outbox.Append(tx, "b", Notice{To: "bob"}), misfits.Append(tx, "y", []byte("\x81\xa2to\x02")))
		})
		if err != nil {
			t.Fatal(err)
		}

		var delivered []string
		courier := Courier{DB: db, Deliver: func(_ context.Context, n Notice) error {
			delivered = append(delivered, n.To)
			return nil
		}}
		for range 2 { // the second run must find nothing left
			ctx, stop := context.WithCancel(t.Context())
			result := make(chan error, 1)
			go func() { result <- courier.Run(ctx) }()
			synctest.Wait()
			stop()
			if err := <-result; !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
		}
		if !slices.Equal(delivered, []string{"ada", "bob"}) {
			t.Errorf("delivered to %v, want ada and bob", delivered)
		}
		letters, err := values(deadLetters.Scan(t.Context(), db, streambed.Position{}))
		if err != nil || len(letters) != 2 || string(letters[0].Raw) != "\x81\xa2to\x01" || !strings.Contains(letters[1].Reason, "outbox") {
			t.Errorf("the dead letters are %q, %v; want both misfits, in MessagePack as stored", letters, err)
		}
	})
}
