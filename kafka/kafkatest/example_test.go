package kafkatest_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// In a test, put all of this inside synctest.Test to have it run on the bubble's clock.
func ExampleStartInMemory() {
	t := new(exampleT) // in a test, its *testing.T
	defer t.end()
	ctx := context.Background()
	network, db := kafkatest.StartInMemory(t)

	client, err := kgo.NewClient(kgo.SeedBrokers(network.Addr()), kgo.Dialer(network.DialContext),
		kgo.AllowAutoTopicCreation(), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("tea")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	for record := range client.PollFetches(ctx).RecordsAll() {
		fmt.Println(string(record.Value))
	}

	group, err := db.DescribeGroup("billing")
	fmt.Println(len(group.Members), err)
	// Output:
	// tea
	// 1 <nil>
}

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
