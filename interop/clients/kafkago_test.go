//go:build linux

package clients

import (
	"context"
	"errors"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/streambed/streambed"
)

type kafkaGo struct{}

func (kafkaGo) login(e endpoint) (sasl.Mechanism, error) {
	switch e.mechanism {
	case "PLAIN":
		return plain.Mechanism{Username: e.user, Password: e.password}, nil
	case "SCRAM-SHA-256":
		return scram.Mechanism(scram.SHA256, e.user, e.password)
	case "SCRAM-SHA-512":
		return scram.Mechanism(scram.SHA512, e.user, e.password)
	}
	return nil, nil
}

func (k kafkaGo) produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error {
	login, err := k.login(to)
	if err != nil {
		return err
	}
	transport := &kafka.Transport{TLS: to.tls, SASL: login}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{Addr: kafka.TCP(to.addr), Topic: topic, Transport: transport}
	if !to.asShipped { // by default it waits for no acknowledgement, and does not ask for a missing topic to be created
		writer.RequiredAcks = kafka.RequireAll
		writer.AllowAutoTopicCreation = true
		writer.Compression = kafka.Compression(slices.Index(compressions, compression))
	}
	err = writer.WriteMessages(ctx, convert(records, func(r record) kafka.Message {
		headers := convert(r.headers, func(h streambed.Header) kafka.Header { return kafka.Header(h) })
		return kafka.Message{Key: r.key, Value: r.value, Headers: headers}
	})...)
	return errors.Join(err, writer.Close())
}

func (k kafkaGo) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	login, err := k.login(from)
	if err != nil {
		return err
	}
	dialer := *kafka.DefaultDialer
	dialer.TLS = from.tls
	dialer.SASLMechanism = login
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{from.addr}, Topic: topic, GroupID: group, Dialer: &dialer})
	for {
		m, err := reader.ReadMessage(ctx)
		if err != nil {
			return errors.Join(unlessStopped(ctx, err), reader.Close())
		}
		headers := convert(m.Headers, func(h kafka.Header) streambed.Header { return streambed.Header(h) })
		deliver(record{m.Partition, m.Offset, m.Key, m.Value, headers})
	}
}
