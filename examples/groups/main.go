// Groups shows a rebalance. Ada reads four partitions, Bob joins and takes two, and
// then Ada leaves. Every order is read once.
//
//	go run ./examples/groups
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/partition"
)

const partitions = 4

var orders = streambed.Topic[string, string]{Name: "orders", Config: streambed.TopicConfig{Partitions: partitions}}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		return err
	}
	defer db.Close()

	ada, err := join(db, "ada")
	if err != nil {
		return err
	}
	if err := serve(ctx, db, "tea", ada); err != nil {
		return err
	}
	bob, err := join(db, "bob")
	if err != nil {
		return err
	}
	if err := serve(ctx, db, "coffee", ada, bob); err != nil {
		return err
	}
	fmt.Println("ada leaves")
	if err := ada.Close(); err != nil {
		return err
	}
	if err := serve(ctx, db, "cocoa", bob); err != nil {
		return err
	}

	group, err := db.DescribeGroup("waiters")
	if err == nil {
		fmt.Println("members:", group.Members, "lag:", group.Lag())
	}
	return err
}

type waiter struct {
	*consumer.Consumer[string, string]
	name string
}

func join(db *streambed.DB, name string) (waiter, error) {
	fmt.Println(name, "joins")
	c, err := consumer.New(db, orders, &consumer.Options{
		Group:      "waiters",
		Name:       name,
		OnAssigned: func(topic string, partitions []int) { fmt.Println(" ", name, "gets", topic, partitions) },
		OnRevoked:  func(topic string, partitions []int) { fmt.Println(" ", name, "loses", topic, partitions) },
	})
	return waiter{c, name}, err
}

// serve orders a drink in every partition, and has each waiter poll once. In a real
// program each would poll in a loop, on a goroutine of its own.
func serve(ctx context.Context, db *streambed.DB, drink string, waiters ...waiter) error {
	err := db.Update(ctx, func(tx *streambed.Tx) error {
		for p := range partitions {
			if _, err := orders.Write(tx, streambed.Message[string, string]{Value: drink, To: partition.At(p)}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, w := range waiters {
		records, err := w.Poll(ctx)
		if err != nil {
			return err
		}
		var served []string
		for _, r := range records {
			served = append(served, fmt.Sprintf("%s/%d", r.Value, r.Partition))
		}
		fmt.Println(" ", w.name, "serves", served)
		// A rebalance since the poll is no failure: the new owner reads those records.
		if err := w.Commit(ctx); err != nil && !errors.Is(err, consumer.ErrNotOwner) {
			return err
		}
	}
	return nil
}
