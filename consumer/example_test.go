package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
)

func Example() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	drinks := streambed.Topic[string, string]{Name: "drinks"}
	p, err := producer.New(db, drinks, nil)
	if err != nil {
		log.Fatal(err)
	}

	// Each consumer of the group takes up where the one before it committed.
	for _, drink := range []string{"tea", "coffee"} {
		if _, err := p.Send(ctx, "ada", drink); err != nil {
			log.Fatal(err)
		}
		c, err := consumer.New(db, drinks, &consumer.Options{Group: "billing"})
		if err != nil {
			log.Fatal(err)
		}
		records, err := c.Poll(ctx)
		if err != nil {
			log.Fatal(err)
		}
		for _, r := range records {
			fmt.Println(r.Offset, r.Key, r.Value)
		}
		if err := errors.Join(c.Commit(ctx), c.Close()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// 0 ada tea
	// 1 ada coffee
}

func ExampleConsumer_Skip() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	p, err := producer.New(db, streambed.Topic[string, string]{Name: "readings"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, text := range []string{"warm", "21"} {
		if _, err := p.Send(ctx, "hall", text); err != nil {
			log.Fatal(err)
		}
	}

	c, err := consumer.New(db, streambed.Topic[string, int]{Name: "readings", Value: codec.JSON[int]()}, nil)
	if err != nil {
		log.Fatal(err)
	}
	records, err := c.Poll(ctx)
	if bad, ok := errors.AsType[*streambed.DecodeError](err); ok {
		fmt.Printf("skipping %q\n", bad.Value)
		if err := c.Skip(bad); err != nil {
			log.Fatal(err)
		}
		records, err = c.Poll(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(records[0].Value)
	// Output:
	// skipping "warm"
	// 21
}
