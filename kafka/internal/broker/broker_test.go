package broker

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A fixture is a server with a topic t, for clients on pipes inside a synctest bubble.
type fixture struct {
	*server
	t      *testing.T
	logged bytes.Buffer
}

func newFixture(t *testing.T, users map[string]string) *fixture {
	r := &fixture{t: t}
	db, err := engine.Open("", store.Options{Memory: true, MemtableBytes: 256 << 10, Logger: slog.New(slog.NewTextHandler(&r.logged, nil))})
	expect.OK(t, err)
	expect.OK(t, db.Log().Create(t.Context(), "t", log.Config{}))
	r.server, err = newServer(t.Context(), db, Config{
		AutoCreate: true, Host: "localhost", Port: 1, Users: users, MaxRequestBytes: 8 << 20, MaxBufferedBytes: 1 << 20,
	})
	expect.OK(t, err)
	t.Cleanup(func() {
		synctest.Wait()
		r.groups.Close()
		expect.OK(t, db.Close())
	})
	return r
}

// connect returns the client's end, and a channel that is closed once the server is done with it.
func (r *fixture) connect(ctx context.Context) (net.Conn, <-chan struct{}) {
	client, socket := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.serveConn(ctx, socket)
	}()
	return client, done
}

func frame(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

func produce(value []byte) *kmsg.ProduceRequest {
	var b batch.Builder
	b.Add(&log.Entry{Value: value})
	return &kmsg.ProduceRequest{Version: 3, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.Finish(nil, batch.None)}}},
	}}
}

func TestASlowClientLosesItsShareOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, nil)
		request := frame(produce(make([]byte, 900<<10)))
		slow, slowDone := r.connect(t.Context())
		_, err := slow.Write(request[:100])
		expect.OK(t, err)
		synctest.Wait()

		began := time.Now()
		quick, _ := r.connect(t.Context())
		_, err = quick.Write(request)
		expect.OK(t, err)
		_, err = quick.Read(make([]byte, 1000))
		expect.OK(t, err)
		<-slowDone
		if waited := time.Since(began); waited < slowClientTime || waited > 2*slowClientTime || !strings.Contains(r.logged.String(), "slow") {
			t.Errorf("the other client waited %v, and the log has %q", waited, &r.logged)
		}
	})
}

func TestASilentClientIsDropped(t *testing.T) {
	for want, users := range map[time.Duration]map[string]string{idleTimeout: nil, handshakeTimeout: {"ada": "secret"}} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, done := newFixture(t, users).connect(t.Context())
			<-done
			if time.Since(began) != want {
				t.Errorf("it was dropped after %v, want %v", time.Since(began), want)
			}
		})
	}
}

func TestAProduceRequestHasFewParts(t *testing.T) {
	for _, version := range []int16{3, 11} {
		decode := func(partitions int) error {
			req := &kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "t", Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)},
			}}
			c := &call{conn: &conn{server: &server{apis: newAPIs()}}}
			return c.decode(req.Key(), version, frame(req)[8:]) // after the size, the key and the version
		}
		expect.OK(t, decode(maxProduceParts-1))
		expect.ErrorText(t, decode(maxProduceParts), "topics and partitions")
	}
}
