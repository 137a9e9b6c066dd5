//go:build linux

package clients

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// Each takes three connections.
func TestFiveHundredConsumersAreServed(t *testing.T) {
	b := newBroker(t)
	b.create(streambed.TopicConfig{})
	b.write([]record{{value: []byte("for all")}})
	var consumers []*kgo.Client
	for i := range 500 {
		c, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(fmt.Sprint("group-", i)))
		expect.OK(t, err)
		t.Cleanup(c.Close)
		consumers = append(consumers, c)
	}
	for _, c := range consumers {
		fetches := c.PollFetches(b.ctx)
		expect.OK(t, fetches.Err())
		expect.Equal(t, string(fetches.Records()[0].Value), "for all")
	}
}
