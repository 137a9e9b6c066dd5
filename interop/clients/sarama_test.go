//go:build linux

package clients

import (
	"context"
	"errors"
	"slices"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/streambed/streambed"
)

type saramaGo struct{}

func (saramaGo) config(e endpoint) *sarama.Config {
	config := sarama.NewConfig()
	if e.mechanism != "" {
		config.Net.TLS.Enable = true
		config.Net.TLS.Config = e.tls
		login := &config.Net.SASL
		login.Enable = true
		login.Mechanism = sarama.SASLMechanism(e.mechanism)
		login.User = e.user
		login.Password = e.password
		hash := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[e.mechanism]
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaSCRAM{hash: hash} }
	}
	return config
}

// saramaSCRAM is the client's side of SCRAM, which sarama leaves to its user.
type saramaSCRAM struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (s *saramaSCRAM) Begin(user, password, actAs string) error {
	client, err := s.hash.NewClient(user, password, actAs)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func (s saramaGo) produce(_ context.Context, to endpoint, compression streambed.Compression, records []record) error {
	config := s.config(to)
	config.Producer.Return.Successes = true // a SyncProducer requires it
	if !to.asShipped {
		config.Producer.Compression = sarama.CompressionCodec(slices.Index(compressions, compression))
	}
	producer, err := sarama.NewSyncProducer([]string{to.addr}, config)
	if err != nil {
		return err
	}
	err = producer.SendMessages(convert(records, func(r record) *sarama.ProducerMessage {
		headers := convert(r.headers, func(h streambed.Header) sarama.RecordHeader {
			return sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value}
		})
		return &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value), Headers: headers}
	}))
	return errors.Join(err, producer.Close())
}

func (s saramaGo) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	config := s.config(from)
	if !from.asShipped { // by default a new group starts at the end
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
	}
	consumer, err := sarama.NewConsumerGroup([]string{from.addr}, group, config)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil { // each rebalance ends a call
		err = consumer.Consume(ctx, []string{topic}, saramaHandler(deliver))
	}
	return errors.Join(unlessStopped(ctx, err), consumer.Close())
}

type saramaHandler func(record)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (deliver saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		headers := convert(m.Headers, func(h *sarama.RecordHeader) streambed.Header {
			return streambed.Header{Key: string(h.Key), Value: h.Value}
		})
		session.MarkMessage(m, "")
		deliver(record{int(m.Partition), m.Offset, m.Key, m.Value, headers})
	}
	return nil
}
