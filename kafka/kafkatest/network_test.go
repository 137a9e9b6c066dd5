package kafkatest_test

import (
	"context"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka/kafkatest"
)

func newClient(t *testing.T, network *kafkatest.Network, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	common := []kgo.Opt{kgo.SeedBrokers(network.Addr()), kgo.Dialer(network.DialContext), kgo.AllowAutoTopicCreation()}
	client, err := kgo.NewClient(append(common, opts...)...)
	expect.OK(t, err)
	t.Cleanup(client.Close)
	return client
}

// A cuttable connection writes nothing more once cut is set, as if its machine had died.
type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(b []byte) (int, error) {
	if c.cut.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(b)
}

func TestASessionEndsInABubble(t *testing.T) {
	const session = 45 * time.Second
	for _, protocol := range [][]kgo.Opt{nil, {kgo.ServerSideBalancer()}} {
		synctest.Test(t, func(t *testing.T) {
			network, _ := kafkatest.StartInMemory(t)
			expect.OK(t, newClient(t, network).ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("tea")}).FirstErr())
			inGroup := append(protocol, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
			var cut atomic.Bool
			dying := newClient(t, network, append(inGroup, kgo.Dialer(func(ctx context.Context, _, addr string) (net.Conn, error) {
				conn, err := network.DialContext(ctx, "tcp", addr)
				return cuttable{conn, &cut}, err
			}))...)
			expect.Equal(t, dying.PollFetches(t.Context()).NumRecords(), 1)

			cut.Store(true)
			died := time.Now()
			expect.Equal(t, newClient(t, network, inGroup...).PollFetches(t.Context()).NumRecords(), 1)
			if waited := time.Since(died); (waited - session).Abs() > 3*time.Second {
				t.Errorf("the other member took over after %v", waited)
			}
		})
	}
}

// Codecs are pooled, and one that has a channel would panic in any bubble but its first.
func TestNothingCrossesBubbles(t *testing.T) {
	roundTrip := func(t *testing.T) {
		network, db := kafkatest.StartInMemory(t)
		value := strings.Repeat("tea", 30_000)
		for compression, codec := range map[streambed.Compression]kgo.CompressionCodec{
			streambed.Gzip: kgo.ZstdCompression(), streambed.Snappy: kgo.Lz4Compression(),
			streambed.LZ4: kgo.GzipCompression(), streambed.Zstd: kgo.SnappyCompression(),
		} {
			topic := streambed.Topic[string, string]{Name: string(compression)}
			expect.OK(t, db.CreateTopic(t.Context(), topic.Name, streambed.TopicConfig{Compression: compression}))
			writer := newClient(t, network, kgo.ProducerBatchCompression(codec))
			expect.OK(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: []byte(value)}).FirstErr())
			// The database reads, since franz-go's zstd decoder has a finalizer that cannot leave a bubble.
			var stored string
			for record, err := range topic.Scan(t.Context(), db, streambed.Position{}) {
				expect.OK(t, err)
				stored += record.Value
			}
			expect.Equal(t, stored, value)
		}
	}
	synctest.Test(t, roundTrip)
	t.Run("outside", roundTrip)
	synctest.Test(t, roundTrip)
	runtime.GC() // twice, to empty the pools and have finalizers run
	runtime.GC()
}

func TestAConnectionActsAsASocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, db := kafkatest.StartInMemory(t)
		conn, err := network.Dial("tcp", network.Addr())
		expect.OK(t, err)
		request := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 1)
		expect.OK(t, conn.SetDeadline(time.Now().Add(time.Second)))
		for range 100 { // before it reads any response
			_, err = conn.Write(request)
			expect.OK(t, err)
		}
		responses, err := io.ReadAll(conn)
		expect.Error(t, err, os.ErrDeadlineExceeded)
		expect.Equal(t, strings.Count(string(responses), string(responses[:len(responses)/100])), 100)

		expect.OK(t, conn.SetDeadline(time.Now().Add(time.Second)))
		_, err = conn.Write([]byte(strings.Repeat(string(request), 1<<20)))
		expect.OK(t, err)
		_, err = conn.Write(request) // Nobody reads the responses, so the buffers fill.
		expect.Error(t, err, os.ErrDeadlineExceeded)

		expect.OK(t, db.Close())
		expect.OK(t, conn.SetDeadline(time.Time{}))
		_, err = io.Copy(io.Discard, conn)
		expect.OK(t, err)
		_, err = network.Dial("tcp", network.Addr())
		expect.Error(t, err, net.ErrClosed)
	})
}
