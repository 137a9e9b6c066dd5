package kafka_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/internal/mirror"
	"github.com/streambed/streambed/streambedtest"
)

// A link is a listener in memory, so that a mirror can run on a bubble's clock.
type link struct {
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
	perByte  time.Duration
	// fetching, if set, is called with a connection that a fetch is about to be written to.
	fetching func(net.Conn)
}

func newLink() *link { return &link{accepted: make(chan net.Conn), closed: make(chan struct{})} }

func (l *link) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *link) Close() error   { l.closing.Do(func() { close(l.closed) }); return nil }
func (l *link) Addr() net.Addr { return &net.UnixAddr{} }

// mirrorOver returns a mirror that reaches its cluster through the link that now gives.
func mirrorOver(db *streambed.DB, now func() *link) *mirror.Mirror {
	dial := func(context.Context, string, string) (net.Conn, error) {
		l := now()
		near, far := net.Pipe()
		select {
		case l.accepted <- far:
			return linked{near, l}, nil
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
	return &mirror.Mirror{
		DB: access.Engine(db), Client: []kgo.Opt{kgo.SeedBrokers("link:1"), kgo.Dialer(dial)}, Report: func(map[string]int64, error) {},
	}
}

type linked struct {
	net.Conn
	link *link
}

const packetBytes = 4096

func (c linked) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), packetBytes)])
	time.Sleep(time.Duration(n) * c.link.perByte)
	return n, err
}

func (c linked) Write(p []byte) (n int, err error) {
	if c.link.fetching != nil && kmsg.Key(binary.BigEndian.Uint16(p[4:])) == kmsg.Fetch {
		c.link.fetching(c.Conn)
	}
	for more := 0; n < len(p) && err == nil; n += more {
		more, err = c.Conn.Write(p[n:min(len(p), n+packetBytes)])
		time.Sleep(time.Duration(more) * c.link.perByte)
	}
	return n, err
}

func (l *link) serve(t *testing.T, db *streambed.DB) *link {
	ctx, stop := context.WithCancel(context.Background())
	outcome := make(chan error)
	go func() { outcome <- kafka.Serve(ctx, db, l, &kafka.Options{Advertise: "link:1"}) }()
	t.Cleanup(func() { stop(); expect.OK(t, <-outcome) })
	return l
}

func TestAMirrorWorksOverASlowLink(t *testing.T) {
	for name, session := range map[string]mirror.Session{"pull": mirror.Pull, "push": mirror.Push} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := streambedtest.Open(t)
				l := newLink()
				noise := make([]byte, 100_000)
				l.perByte = 30 * time.Second / time.Duration(len(noise))
				_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
				write(t, db, "t", "k="+string(noise))
				if name == "pull" {
					l.serve(t, db)
					db = streambedtest.Open(t)
				} else {
					(&cluster{}).serve(t, l)
				}
				m := mirrorOver(db, func() *link { return l })
				m.Once = true
				expect.OK(t, m.Run(deadline(t), session))
			})
		})
	}
}

func TestPullChecksItsSourceOnEveryNewConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := disktest.New()
		leader := testdb.On(t, disk)
		standby := streambedtest.Open(t)
		write(t, leader, "t", "a=1")
		restored := testdb.On(t, disk.Crash(1, 100))
		write(t, leader, "t", "b=2")
		write(t, restored, "t", "b=other", "c=3")

		// The source is replaced between two fetches, so the second finds its connection reset.
		var now atomic.Pointer[link]
		before := newLink()
		after := newLink().serve(t, restored)
		fetches := 0
		before.fetching = func(conn net.Conn) {
			fetches++
			if fetches == 2 {
				now.Store(after)
				_ = conn.Close()
			}
		}
		now.Store(before.serve(t, leader))
		expect.Error(t, mirrorOver(standby, now.Load).Run(deadline(t), mirror.Pull), streambed.ErrConflict)
		expect.Equal(t, stored(t, standby, "t"), "0:1 1:2")
	})
}

func TestPushCommitsNoProgressForAbortedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		l := newLink()
		c := &cluster{commits: make(chan ledger, 10)}
		c.serve(t, l)
		write(t, db, "t", "a=1")
		write(t, db, "u", "a=1")
		ctx, stop := context.WithCancel(deadline(t))
		outcome := make(chan error)
		go func() { outcome <- mirrorOver(db, func() *link { return l }).Run(ctx, mirror.Push) }()
		defer func() { stop(); expect.Error(t, <-outcome, context.Canceled) }()
		expect.Equal(t, <-c.commits, ledger{records: [2]int64{1, 1}, progress: [2]int64{1, 1}})

		c.forgets.Store(true)
		expect.OK(t, db.Update(ctx, func(tx *streambed.Tx) error {
			return errors.Join(textTopic("t").Append(tx, "b", "2"), textTopic("u").Append(tx, "b", "2"))
		}))
		expect.Equal(t, <-c.commits, ledger{records: [2]int64{2, 2}, progress: [2]int64{2, 2}})
	})
}

func TestPushKeepsTheOrderAndTearsNoSmallTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := streambedtest.Open(t)
		l := newLink()
		c := &cluster{commits: make(chan ledger, 10)}
		c.serve(t, l)
		value := strings.Repeat("v", 500_000) // The 17th fills a Kafka transaction, in the middle of a commit.
		for range 12 {
			expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error {
				return errors.Join(textTopic("t").Append(tx, "k", value), textTopic("u").Append(tx, "k", value))
			}))
		}
		m := mirrorOver(db, func() *link { return l })
		m.Once = true
		expect.OK(t, m.Run(deadline(t), mirror.Push))
		expect.Equal(t, (<-c.commits).progress, [2]int64{9, 9})
		expect.Equal(t, (<-c.commits).progress, [2]int64{12, 12})
	})
}

func TestPushStopsBeforeARecordThatKafkaCannotTake(t *testing.T) {
	type message = streambed.Message[string, string]
	start := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // a bubble's
	for says, c := range map[string]struct {
		config, value string
		unfit         message
	}{
		"is of the year 1969":      {"cleanup.policy", "delete", message{Time: time.UnixMilli(-2)}},
		"has no key":               {"cleanup.policy", "compact,delete", message{NoKey: true}},
		"has 1001 bytes":           {"max.message.bytes", "1000", message{Value: strings.Repeat("v", 1001)}},
		"is too far in the future": {"message.timestamp.after.max.ms", "3600000", message{Time: start.Add(2 * time.Hour)}},
		"is too old":               {"message.timestamp.before.max.ms", "3600000", message{Time: start.Add(-2 * time.Hour)}},
	} {
		t.Run(says, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := streambedtest.Open(t)
				l := newLink()
				target := &cluster{configs: map[string]string{c.config: c.value}, commits: make(chan ledger, 10)}
				target.serve(t, l)
				testdb.Write(t, db, textTopic("t"), message{Time: start}, c.unfit, message{Time: start})
				m := mirrorOver(db, func() *link { return l })
				m.Once = true
				err := m.Run(deadline(t), mirror.Push)
				expect.Error(t, err, streambed.ErrInvalid)
				expect.ErrorText(t, err, "t/0: the record at offset 1 "+says)
				expect.Equal(t, <-target.commits, ledger{records: [2]int64{1}, progress: [2]int64{1}})
			})
		})
	}
}

func TestPushDoesNotWaitOutARefusedTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink()
		(&cluster{initCode: kerr.InvalidTransactionTimeout.Code}).serve(t, l)
		expect.Error(t, mirrorOver(streambedtest.Open(t), func() *link { return l }).Run(deadline(t), mirror.Push), kerr.InvalidTransactionTimeout)
	})
}

func TestPushDoesNotWaitForTransactionsThatAClusterLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink()
		(&cluster{lacksEndTxn: true}).serve(t, l)
		expect.ErrorText(t, mirrorOver(streambedtest.Open(t), func() *link { return l }).Run(deadline(t), mirror.Push), "has no transactions")
	})
}

// A cluster has as much of Kafka's transactions as a push needs. Its topics are t and u,
// of one partition each.
type cluster struct {
	initCode    int16
	lacksEndTxn bool
	configs     map[string]string // of both topics
	commits     chan ledger
	// forgets has retention empty u, and take with it what the broker knew of the producer.
	forgets atomic.Bool

	mu              sync.Mutex
	epoch           int16
	open, committed ledger
}

// A ledger is by topic.
type ledger struct{ records, progress [2]int64 }

func (c *cluster) serve(t *testing.T, l *link) {
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go c.converse(conn)
		}
	}()
}

// converse knows only the headers of the versions that answer offers.
func (c *cluster) converse(conn net.Conn) {
	defer conn.Close()
	for size := uint32(0); binary.Read(conn, binary.BigEndian, &size) == nil; {
		in := make([]byte, size)
		if _, err := io.ReadFull(conn, in); err != nil {
			return
		}
		req := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(in)))
		req.SetVersion(int16(binary.BigEndian.Uint16(in[2:])))
		_ = req.ReadFrom(in[10+binary.BigEndian.Uint16(in[8:]):]) // fails only for ApiVersions, whose body does not matter
		resp := c.answer(req)
		resp.SetVersion(req.GetVersion())
		out := resp.AppendTo(append(make([]byte, 4), in[4:8]...))
		binary.BigEndian.PutUint32(out, uint32(len(out)-4))
		_, _ = conn.Write(out) // or the next read fails
	}
}

func (c *cluster) answer(req kmsg.Request) kmsg.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch req := req.(type) {
	case *kmsg.ApiVersionsRequest:
		resp := &kmsg.ApiVersionsResponse{}
		for key, version := range map[kmsg.Key]int16{
			kmsg.Produce: 8, kmsg.Metadata: 8, kmsg.OffsetFetch: 5, kmsg.FindCoordinator: 2, kmsg.ApiVersions: 3, kmsg.InitProducerID: 1,
			kmsg.AddPartitionsToTxn: 2, kmsg.AddOffsetsToTxn: 2, kmsg.EndTxn: 2, kmsg.TxnOffsetCommit: 2, kmsg.DescribeConfigs: 2,
		} {
			if key != kmsg.EndTxn || !c.lacksEndTxn {
				resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
			}
		}
		return resp
	case *kmsg.MetadataRequest:
		resp := &kmsg.MetadataResponse{ClusterID: new("c"), Brokers: []kmsg.MetadataResponseBroker{{Host: "link", Port: 1}}}
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: t.Topic, Partitions: make([]kmsg.MetadataResponseTopicPartition, 1)})
		}
		return resp
	case *kmsg.DescribeConfigsRequest:
		resource := kmsg.DescribeConfigsResponseResource{ResourceName: req.Resources[0].ResourceName}
		for name, value := range c.configs {
			resource.Configs = append(resource.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value})
		}
		return &kmsg.DescribeConfigsResponse{Resources: []kmsg.DescribeConfigsResponseResource{resource}}
	case *kmsg.FindCoordinatorRequest:
		return &kmsg.FindCoordinatorResponse{Host: "link", Port: 1}
	case *kmsg.InitProducerIDRequest:
		c.epoch++
		c.open = c.committed
		return &kmsg.InitProducerIDResponse{ErrorCode: c.initCode, ProducerEpoch: c.epoch}
	case *kmsg.ProduceRequest:
		resp := &kmsg.ProduceResponse{}
		for _, t := range req.Topics {
			var answer kmsg.ProduceResponseTopicPartition
			if t.Topic == "u" && c.forgets.Swap(false) {
				answer.ErrorCode = kerr.UnknownProducerID.Code
				answer.LogStartOffset = 2
			} else {
				c.open.records[t.Topic[0]-'t']++
			}
			resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{answer}})
		}
		return resp
	case *kmsg.AddOffsetsToTxnRequest:
		if req.ProducerEpoch != c.epoch {
			return &kmsg.AddOffsetsToTxnResponse{ErrorCode: kerr.ProducerFenced.Code}
		}
	case *kmsg.TxnOffsetCommitRequest:
		for _, t := range req.Topics {
			c.open.progress[t.Topic[0]-'t'] = t.Partitions[0].Offset
		}
	case *kmsg.EndTxnRequest:
		c.committed = c.open
		if c.commits != nil {
			c.commits <- c.committed
		}
	}
	return req.ResponseKind()
}
