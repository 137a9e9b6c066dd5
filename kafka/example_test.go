package kafka_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka"
)

func ExampleServe() {
	ctx := context.Background()
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close() // which ends Serve
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = kafka.Serve(ctx, db, listener, &kafka.Options{AutoCreateTopics: true}) }()

	// Any Kafka client writes,
	client, err := kgo.NewClient(kgo.SeedBrokers(listener.Addr().String()), kgo.AllowAutoTopicCreation())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "visits", Key: []byte("ada"), Value: []byte("/home")}).FirstErr(); err != nil {
		log.Fatal(err)
	}

	// and the program reads.
	visits := streambed.Topic[string, string]{Name: "visits"}
	for record, err := range visits.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(record.Key, record.Value, err)
	}
	// Output: ada /home <nil>
}
