//go:build linux

package clients

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/segmentio/kafka-go"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// inBubbles runs a client twice, since what one bubble leaves behind shows only in the next.
// The client writes one record and reads it in the group.
func inBubbles(t *testing.T, writeAndRead func(*testing.T, *kafkatest.Network) string) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			network, db := kafkatest.StartInMemory(t)
			expect.OK(t, db.CreateTopic(t.Context(), topic, streambed.TopicConfig{}))
			expect.Equal(t, writeAndRead(t, network), "tea")
			info, err := db.DescribeGroup(group)
			expect.OK(t, err)
			expect.Equal(t, info.Partitions[0].Committed, 1)
			time.Sleep(time.Minute) // for the goroutines that a closed client leaves asleep
		})
	}
}

func TestKafkaGoInABubble(t *testing.T) {
	inBubbles(t, func(t *testing.T, network *kafkatest.Network) string {
		transport := &kafka.Transport{Dial: network.DialContext}
		defer transport.CloseIdleConnections()
		writer := &kafka.Writer{Addr: kafka.TCP(network.Addr()), Topic: topic, Transport: transport}
		expect.OK(t, writer.WriteMessages(t.Context(), kafka.Message{Value: []byte("tea")}))
		expect.OK(t, writer.Close())

		reader := kafka.NewReader(kafka.ReaderConfig{
			Brokers: []string{network.Addr()}, Topic: topic, GroupID: group, Dialer: &kafka.Dialer{DialFunc: network.DialContext},
		})
		m, err := reader.ReadMessage(t.Context())
		expect.OK(t, err)
		expect.OK(t, reader.Close())
		return string(m.Value)
	})
}

// sarama's meters share one ticker, which is made outside any bubble and would stop the clock of one.
func init() { metrics.UseNilMetrics = true }

func TestSaramaInABubble(t *testing.T) {
	inBubbles(t, func(t *testing.T, network *kafkatest.Network) (value string) {
		config := sarama.NewConfig()
		config.Net.Proxy.Enable = true
		config.Net.Proxy.Dialer = network
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
		producer, err := sarama.NewAsyncProducer([]string{network.Addr()}, config) // SyncProducer pools channels across bubbles.
		expect.OK(t, err)
		producer.Input() <- &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("tea")}
		expect.OK(t, producer.Close())

		consumer, err := sarama.NewConsumerGroup([]string{network.Addr()}, group, config)
		expect.OK(t, err)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		expect.OK(t, consumer.Consume(ctx, []string{topic}, saramaHandler(func(r record) {
			value = string(r.value)
			stop()
		})))
		expect.OK(t, consumer.Close())
		return value
	})
}
