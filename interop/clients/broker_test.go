//go:build linux

package clients

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/partition"
)

var events = streambed.Topic[string, string]{Name: topic}

// A broker is one scenario's database and listener. Its calls fail the test.
type broker struct {
	endpoint
	t *testing.T
	// ctx ends when the scenario is taken to hang, or when a member fails.
	ctx  context.Context
	fail context.CancelCauseFunc

	db       *streambed.DB
	warnings transcript
	tap      *tap
	stop     func()
}

func openBroker(t *testing.T) *broker {
	b := &broker{t: t}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	b.ctx, b.fail = context.WithCancelCause(ctx)
	var err error
	logger := slog.New(slog.NewTextHandler(&b.warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b.db, err = streambed.OpenMemory(&streambed.Options{Logger: logger})
	expect.OK(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the listener's warnings: %s", &b.warnings)
		}
		expect.OK(t, b.db.Close())
	})
	return b
}

// newBroker serves in plain text, through a tap. No client may give it cause for a warning.
func newBroker(t *testing.T) *broker {
	b := openBroker(t)
	b.serve()
	t.Cleanup(func() {
		b.stop()
		b.wantNoWarnings()
	})
	return b
}

func (b *broker) serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(b.t, err)
	b.addr = listener.Addr().String()
	b.tap = &tap{Listener: listener}
	ctx, cancel := context.WithCancel(context.Background()) // it outlives the members, which commit as they close
	outcome := make(chan error, 1)
	go func() { outcome <- kafka.Serve(ctx, b.db, b.tap, &kafka.Options{AutoCreateTopics: true}) }()
	b.stop = sync.OnceFunc(func() {
		cancel()
		expect.OK(b.t, <-outcome)
	})
}

// restart replaces the listener, and so loses whatever is not in the database.
func (b *broker) restart() {
	b.stop()
	b.serve()
}

func newSecureBroker(t *testing.T, mechanism string) *broker {
	b := openBroker(t)
	issuer := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	issuer.Close()
	b.endpoint = endpoint{
		mechanism: mechanism, user: "reader", password: "open sesame",
		tls: &tls.Config{RootCAs: x509.NewCertPool()}, caFile: filepath.Join(t.TempDir(), "ca.pem"),
	}
	b.tls.RootCAs.AddCert(issuer.Certificate())
	expect.OK(t, os.WriteFile(b.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	b.addr = kafkatest.Serve(t, b.db, &kafka.Options{
		TLS: &tls.Config{Certificates: issuer.TLS.Certificates}, Users: map[string]string{b.user: b.password},
	})
	return b
}

func (b *broker) create(config streambed.TopicConfig) {
	b.t.Helper()
	expect.OK(b.t, b.db.CreateTopic(b.ctx, topic, config))
}

// write commits records in process, and returns them.
func (b *broker) write(records []record) []record {
	b.t.Helper()
	expect.OK(b.t, b.db.Update(b.ctx, func(tx *streambed.Tx) error {
		for _, r := range records {
			if _, err := events.Write(tx, streambed.Message[string, string]{
				Key: string(r.key), NoKey: r.key == nil, Value: string(r.value), Tombstone: r.value == nil,
				Headers: r.headers, To: partition.At(r.partition),
			}); err != nil {
				return err
			}
		}
		return nil
	}))
	return records
}

// stored reads the first partition in process.
func (b *broker) stored() (records []record) {
	b.t.Helper()
	for r, err := range events.Scan(b.ctx, b.db, streambed.Position{}) {
		expect.OK(b.t, err)
		got := record{offset: r.Offset, headers: r.Headers}
		if !r.NoKey {
			got.key = []byte(r.Key)
		}
		if !r.Tombstone {
			got.value = []byte(r.Value)
		}
		records = append(records, got)
	}
	return records
}

// await polls for a state that nothing announces.
func (b *broker) await(what string, reached func() bool) {
	b.t.Helper()
	for tick := time.Tick(20 * time.Millisecond); !reached(); {
		select {
		case <-tick:
		case <-b.ctx.Done():
			b.t.Fatalf("waiting for %s: %v", what, context.Cause(b.ctx))
		}
	}
}

func (b *broker) describe() streambed.GroupInfo {
	b.t.Helper()
	info, err := b.db.DescribeGroup(group)
	expect.OK(b.t, err)
	return info
}

// awaitShares waits until the members have so many partitions each, and returns those of the oldest.
func (b *broker) awaitShares(want ...int) (oldest []int) {
	b.t.Helper()
	b.await("a rebalance", func() bool {
		info := b.describe()
		owned := map[string][]int{}
		for _, p := range info.Partitions {
			owned[p.Member] = append(owned[p.Member], p.Partition)
		}
		if !slices.Equal(convert(info.Members, func(name string) int { return len(owned[name]) }), want) {
			return false
		}
		oldest = owned[info.Members[0]]
		return true
	})
	return oldest
}

// wantMembers tells a member that left from one whose session has yet to expire.
func (b *broker) wantMembers(n int) {
	b.t.Helper()
	if members := b.describe().Members; len(members) != n {
		b.t.Fatalf("the group has the members %q, want %d", members, n)
	}
}

func (b *broker) wantCommitted(offset int64) {
	b.t.Helper()
	partitions := b.describe().Partitions
	if len(partitions) == 0 || slices.ContainsFunc(partitions, func(p streambed.GroupPartition) bool { return p.Committed != offset }) {
		b.t.Fatalf("the group is at %+v, want %d committed", partitions, offset)
	}
}

func (b *broker) wantNoWarnings() {
	b.t.Helper()
	if b.warnings.String() != "" {
		b.t.Error("the listener logged warnings")
	}
}

// A transcript is text that several goroutines write.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
