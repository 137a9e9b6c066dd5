package producer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
)

func Example() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	p, err := producer.New(db, streambed.Topic[string, string]{Name: "drinks"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, drink := range []string{"tea", "coffee"} {
		pos, err := p.Send(ctx, "ada", drink)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(drink, "is at offset", pos.Offset)
	}
	// Output:
	// tea is at offset 0
	// coffee is at offset 1
}

func ExampleProducer_Enqueue() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	p, err := producer.New(db, streambed.Topic[string, int]{Name: "readings"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	var last producer.Receipt
	for i := range 1000 {
		last, err = p.Enqueue(ctx, streambed.Message[string, int]{Key: "boiler", Value: i})
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := p.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	pos, err := last.Wait(ctx)
	fmt.Println(pos.Offset, err)
	// Output: 999 <nil>
}

func ExampleProducer_SendBatch() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	ledger := streambed.Topic[string, int]{Name: "ledger", Config: streambed.TopicConfig{Partitions: 2}}
	p, err := producer.New(db, ledger, nil)
	if err != nil {
		log.Fatal(err)
	}
	// No reader sees one half of the transfer without the other.
	positions, err := p.SendBatch(ctx,
		streambed.Message[string, int]{Key: "ada", Value: -30, To: partition.At(0)},
		streambed.Message[string, int]{Key: "grace", Value: 30, To: partition.At(1)})
	fmt.Printf("%+v %v\n", positions, err)
	// Output: [{Partition:0 Offset:0} {Partition:1 Offset:0}] <nil>
}

func ExampleProducer_EnqueueNumbered() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	words := streambed.Topic[string, string]{Name: "words"}
	// The first run stops half way, and the second starts again from the top.
	for _, lines := range [][]string{{"one", "two"}, {"one", "two", "three"}} {
		p, err := producer.New(db, words, &producer.Options{Name: "words.txt"})
		if err != nil {
			log.Fatal(err)
		}
		for i, line := range lines {
			if _, err := p.EnqueueNumbered(ctx, int64(i+1), streambed.Message[string, string]{Value: line}); err != nil {
				log.Fatal(err)
			}
		}
		if err := p.Close(); err != nil {
			log.Fatal(err)
		}
	}
	for record, err := range words.Scan(ctx, db, streambed.Position{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Offset, record.Value)
	}
	// Output:
	// 0 one
	// 1 two
	// 2 three
}
