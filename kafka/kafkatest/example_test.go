package kafkatest_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka/kafkatest"
)

func ExampleStart() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	ctx := context.Background()
	addr, db := kafkatest.Start(t)

	// The code under test knows only Kafka.
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Key: []byte("ada"), Value: []byte("tea")}).FirstErr(); err != nil {
		t.Fatal(err)
	}

	// The test looks at what it wrote.
	orders := streambed.Topic[string, string]{Name: "orders"}
	for record, err := range orders.Scan(ctx, db, streambed.Position{}) {
		fmt.Println(record.Key, record.Value, err)
	}
	// Output: ada tea <nil>
}
