//go:build linux

package clients

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/streambed/streambed"
)

type franzGo struct{}

func (franzGo) open(e endpoint, opts ...kgo.Opt) (*kgo.Client, error) {
	if e.mechanism != "" {
		auth := scram.Auth{User: e.user, Pass: e.password}
		opts = append(opts, kgo.DialTLSConfig(e.tls), kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: e.user, Pass: e.password}.AsMechanism(),
			"SCRAM-SHA-256": auth.AsSha256Mechanism(),
			"SCRAM-SHA-512": auth.AsSha512Mechanism(),
		}[e.mechanism]))
	}
	return kgo.NewClient(append(opts, kgo.SeedBrokers(e.addr))...)
}

func (f franzGo) produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error {
	codec := map[streambed.Compression]kgo.CompressionCodec{
		streambed.Uncompressed: kgo.NoCompression(), streambed.Gzip: kgo.GzipCompression(), streambed.Snappy: kgo.SnappyCompression(),
		streambed.LZ4: kgo.Lz4Compression(), streambed.Zstd: kgo.ZstdCompression(),
	}[compression]
	var opts []kgo.Opt
	if !to.asShipped { // by default it does not ask for a missing topic to be created
		opts = []kgo.Opt{kgo.ProducerBatchCompression(codec), kgo.AllowAutoTopicCreation()}
	}
	client, err := f.open(to, opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil { // producing would try a refused login for ever
		return err
	}
	return client.ProduceSync(ctx, convert(records, func(r record) *kgo.Record {
		headers := convert(r.headers, func(h streambed.Header) kgo.RecordHeader { return kgo.RecordHeader(h) })
		return &kgo.Record{Topic: topic, Key: r.key, Value: r.value, Headers: headers}
	})...).FirstErr()
}

func (f franzGo) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	client, err := f.open(from, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			headers := convert(r.Headers, func(h kgo.RecordHeader) streambed.Header { return streambed.Header(h) })
			deliver(record{int(r.Partition), r.Offset, r.Key, r.Value, headers})
		}
		if err := fetches.Err(); err != nil {
			return unlessStopped(ctx, err)
		}
	}
}
