package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed"
)

func ExampleDB_Update() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	seats := streambed.Topic[string, string]{Name: "seats", Config: streambed.TopicConfig{IndexKeys: true}}
	mail := streambed.Topic[string, string]{Name: "mail"}
	for _, passenger := range []string{"ada", "grace"} {
		err := db.Update(ctx, func(tx *streambed.Tx) error {
			return errors.Join(
				seats.Expect(tx, "12A", 0), // nobody has it yet
				seats.Append(tx, "12A", passenger),
				mail.Append(tx, passenger, "You have seat 12A."))
		})
		if errors.Is(err, streambed.ErrConflict) {
			fmt.Println(passenger, "came too late")
		} else if err != nil {
			log.Fatal(err)
		}
	}
	for record, err := range mail.Scan(ctx, db, streambed.Position{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("to %s: %s\n", record.Key, record.Value)
	}
	// Output:
	// grace came too late
	// to ada: You have seat 12A.
}

func ExampleTopic_History() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	payments := streambed.Topic[string, int]{Name: "payments", Config: streambed.TopicConfig{IndexKeys: true}}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(payments.Append(tx, "ada", 100), payments.Append(tx, "grace", 5), payments.Append(tx, "ada", -30))
	})
	if err != nil {
		log.Fatal(err)
	}
	balance := 0
	for record, err := range payments.History(ctx, db, "ada") {
		if err != nil {
			log.Fatal(err)
		}
		balance += record.Value
		fmt.Println("version", record.Version(), "balance", balance)
	}
	// Output:
	// version 1 balance 100
	// version 3 balance 70
}

// A snapshot spares the replay of what came before it.
func ExampleTopic_HistoryAfter() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	type Snapshot struct {
		Balance int
		Version streambed.Version
	}
	payments := streambed.Topic[string, int]{Name: "payments", Config: streambed.TopicConfig{IndexKeys: true}}
	snapshots := streambed.Topic[string, Snapshot]{
		Name: "snapshots", Config: streambed.TopicConfig{IndexKeys: true, Compact: true},
	}
	var first *streambed.Position
	err = db.Update(ctx, func(tx *streambed.Tx) (err error) {
		first, err = payments.Write(tx, streambed.Message[string, int]{Key: "ada", Value: 100})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(snapshots.Append(tx, "ada", Snapshot{100, first.Version()}), payments.Append(tx, "ada", -30))
	})
	if err != nil {
		log.Fatal(err)
	}

	latest, _, err := snapshots.Latest(ctx, db, "ada") // with none, the zero Snapshot is right
	if err != nil {
		log.Fatal(err)
	}
	balance := latest.Value.Balance
	for record, err := range payments.HistoryAfter(ctx, db, "ada", latest.Value.Version) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("replayed", record.Value)
		balance += record.Value
	}
	fmt.Println("balance", balance)
	// Output:
	// replayed -30
	// balance 70
}

// ReadAll gives the records of several topics in the order in which they were written.
func ExampleDB_ReadAll() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	orders := streambed.Topic[string, string]{Name: "orders", Config: streambed.TopicConfig{Partitions: 4}}
	payments := streambed.Topic[string, int64]{Name: "payments"}
	err = db.Update(ctx, func(tx *streambed.Tx) error {
		return errors.Join(orders.Append(tx, "ada", "tea"), payments.Append(tx, "ada", 250), orders.Append(tx, "bob", "jam"))
	})
	if err != nil {
		log.Fatal(err)
	}

	for r, err := range db.ReadAll(ctx, streambed.Seq{}, orders.Name, payments.Name) {
		if err != nil {
			log.Fatal(err)
		}
		if r.Topic == orders.Name {
			order, err := orders.Decode(r)
			fmt.Println(order.Key, "orders", order.Value, err)
		} else {
			payment, err := payments.Decode(r)
			fmt.Println(payment.Key, "pays", payment.Value, err)
		}
	}
	// Output:
	// ada orders tea <nil>
	// ada pays 250 <nil>
	// bob orders jam <nil>
}
