//go:build linux

package clients

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streambed/streambed"
)

const (
	topic = "events"
	group = "readers"
)

// A driver works one client, on the topic and in the group.
type driver interface {
	// produce returns once the records are acknowledged. The client chooses their partitions.
	produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error
	// consume is a member of the group until ctx ends. Then it closes the client and returns nil.
	consume(ctx context.Context, from endpoint, deliver func(record)) error
}

// An endpoint is how a client reaches the listener. With a mechanism, it uses TLS and SASL.
type endpoint struct {
	addr                      string
	mechanism, user, password string
	tls                       *tls.Config
	caFile                    string // what tls trusts, for other processes
	// asShipped has a driver set only what its client cannot run without.
	asShipped bool
}

type client struct {
	driver
	name string
	// readsEmptyAsNull says that the client itself loses the difference.
	readsEmptyAsNull bool
	// groupsHeaders says that it keeps headers in a map, and so moves those of one name together.
	groupsHeaders bool
	// minimal says that it has no compression but gzip, and does not send every null.
	minimal bool
}

var clients = []client{
	{name: "franz-go", driver: franzGo{}},
	{name: "sarama", driver: saramaGo{}},
	{name: "kafka-go", driver: kafkaGo{}, readsEmptyAsNull: true},
	{name: "kcat", driver: kcat{}},
	{name: "confluent-kafka", driver: python{}},
	{name: "KafkaJS", driver: script(kafkaJS), minimal: true, groupsHeaders: true},
	{name: "kafka-python", driver: script(kafkaPython), minimal: true},
	{name: "aiokafka", driver: script(aioKafka), minimal: true},
}

// TestClients runs everything at once. The scenarios mostly wait for the clients' default
// heartbeats and polls, and t.Parallel would run only one for each core.
func TestClients(t *testing.T) {
	var running sync.WaitGroup
	for _, c := range clients {
		for name, scenario := range scenarios {
			running.Go(func() { t.Run(c.name+"/"+name, func(t *testing.T) { scenario(t, c) }) })
		}
	}
	running.Wait()
}

// A record's nil key, value or header value is null.
type record struct {
	partition  int
	offset     int64
	key, value []byte
	headers    []streambed.Header
}

func (r record) String() string {
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%q", b)
	}
	parts := []string{fmt.Sprintf("%d/%d %s=%s", r.partition, r.offset, show(r.key), show(r.value))}
	for _, h := range r.headers {
		parts = append(parts, h.Key+":"+show(h.Value))
	}
	return strings.Join(parts, " ")
}

// compressions returns those that the client has.
func (c client) compressions() []streambed.Compression {
	if c.minimal {
		return compressions[:2]
	}
	return compressions
}

// shapes returns a record of every shape that the client can send, for offsets from first on.
func (c client) shapes(first int) []record {
	records := shapes(first)
	if !c.minimal {
		return records
	}
	records = slices.DeleteFunc(c.sees(records), func(r record) bool { return r.key == nil && r.value == nil })
	for i := range records {
		r := &records[i]
		r.offset = int64(first + i)
		r.headers = slices.DeleteFunc(r.headers, func(h streambed.Header) bool { return h.Value == nil })
	}
	return records
}

func groupHeaders(r record) record {
	place := func(h streambed.Header) int {
		return slices.IndexFunc(r.headers, func(other streambed.Header) bool { return other.Key == h.Key })
	}
	r.headers = slices.SortedStableFunc(slices.Values(r.headers), func(a, b streambed.Header) int { return place(a) - place(b) })
	return r
}

// sees returns records as the client reads them.
func (c client) sees(records []record) []record {
	if c.groupsHeaders {
		return convert(records, groupHeaders)
	}
	if !c.readsEmptyAsNull {
		return records
	}
	blur := func(b []byte) []byte { return append([]byte(nil), b...) }
	return convert(records, func(r record) record {
		r.key = blur(r.key)
		r.value = blur(r.value)
		r.headers = convert(r.headers, func(h streambed.Header) streambed.Header { return streambed.Header{Key: h.Key, Value: blur(h.Value)} })
		return r
	})
}

func convert[From, To any](from []From, f func(From) To) (to []To) {
	for _, item := range from {
		to = append(to, f(item))
	}
	return to
}

// unlessStopped drops the error by which a client reports that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}
