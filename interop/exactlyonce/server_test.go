//go:build linux

package exactlyonce

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

// A server is `streambed serve`, which keeps its directory and its address across restarts.
type server struct {
	t         *testing.T
	dir, addr string
	process   *child.Process
	admin     *kadm.Client
}

func startServer(t *testing.T) *server {
	t.Helper()
	s := &server{t: t, dir: filepath.Join(t.TempDir(), "data"), addr: reserveAddr(t)}
	s.start()
	s.admin = kadm.NewClient(s.client())
	return s
}

// reserveAddr binds a socket that does not listen. The server can share its port, and the
// kernel gives it to nobody else while the server is down.
func reserveAddr(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, syscall.Close(socket)) })
	expect.OK(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	expect.OK(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	expect.OK(t, err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}

func (s *server) start() {
	s.t.Helper()
	s.process = child.Start(s.t, command, "serve", "--dir", s.dir, "--kafka", s.addr,
		"--auto-create=false", "--session-timeout", sessionTimeout.String())
	s.process.Await(s.t, "Serving Kafka clients")
}

// stop ends the server as an operator would.
func (s *server) stop() {
	s.t.Helper()
	s.process.Signal(syscall.SIGTERM)
	expect.Equal(s.t, s.process.Wait(s.t), 0, "the server's exit status")
}

func (s *server) create(topics ...string) {
	s.t.Helper()
	for _, topic := range topics {
		_, err := s.admin.CreateTopic(s.t.Context(), partitions, 1, nil, topic)
		expect.OK(s.t, err)
	}
}

// client returns a client that lasts until the test ends.
func (s *server) client(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append(quickToReconnect(s.addr), options...)...)
	expect.OK(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func quickToReconnect(addr string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(addr),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RequestRetries(300),
	}
}

// caughtUp reports whether a group has committed the end of each of a topic's partitions.
func (s *server) caughtUp(group, topic string) bool {
	s.t.Helper()
	committed, err := s.admin.FetchOffsets(s.t.Context(), group)
	expect.OK(s.t, err)
	ends, err := s.admin.ListEndOffsets(s.t.Context(), topic)
	expect.OK(s.t, err)
	expect.OK(s.t, ends.Error())
	for partition, end := range ends[topic] {
		if at, _ := committed.Lookup(topic, partition); at.At != end.Offset {
			return false
		}
	}
	return true
}

func (s *server) protocolOf(group string) string {
	s.t.Helper()
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(s.t.Context(), s.client())
	expect.OK(s.t, err)
	for _, g := range listed.Groups {
		if g.Group == group {
			return strings.ToLower(g.GroupType)
		}
	}
	return ""
}
