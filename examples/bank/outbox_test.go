package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http/httptest"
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

		delivered := make(chan string, 8)
		deliver := func(_ context.Context, n Notice) error {
			delivered <- n.To
			return nil
		}
		for range 2 { // the second run must find nothing left
			ctx, stop := context.WithCancel(t.Context())
			result := make(chan error, 1)
			go func() { result <- RunCourier(ctx, db, deliver) }()
			synctest.Wait()
			stop()
			if err := <-result; !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
		}
		if got := drain(delivered); got != "ada bob" {
			t.Errorf("delivered to %s, want ada and bob", got)
		}
		var letters []DeadLetter
		err = json.Unmarshal([]byte(getDeadLetters(Bank{db})), &letters)
		slices.SortFunc(letters, func(a, b DeadLetter) int { return bytes.Compare(a.Raw, b.Raw) })
		if err != nil || len(letters) != 2 || string(letters[0].Raw) != "\x81\xa2to\x01" || !strings.Contains(letters[1].Reason, "outbox") {
			t.Errorf("the dead letters are %q, %v; want both misfits, in MessagePack as stored", letters, err)
		}
	})
}

// drain returns what a channel holds, sorted, since different accounts' notices have no order.
func drain(names chan string) string {
	var all []string
	for len(names) > 0 {
		all = append(all, <-names)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func getDeadLetters(b Bank) string {
	recorder := httptest.NewRecorder()
	b.Handler().ServeHTTP(recorder, httptest.NewRequest("GET", "/dead-letters", nil))
	return strings.TrimSpace(recorder.Body.String())
}
