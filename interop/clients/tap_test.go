//go:build linux

package clients

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
)

// restTime is half of the shortest long poll that these clients ask for. A slow machine can
// make a prompt fetch look like one at rest, but not the reverse.
const restTime = 250 * time.Millisecond

// A tap is a listener that notes what no client reports: how it compressed, and how it fetches.
type tap struct {
	net.Listener

	mu           sync.Mutex
	compressions []streambed.Compression
	fetching     time.Time // since when a fetch has been unanswered, or zero
	prompt       int       // fetches answered within restTime
}

func (t *tap) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &tapped{Conn: conn, tap: t}, nil
}

func (t *tap) saw(c streambed.Compression) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.compressions, c)
}

// resting reports whether a client, which must be the only one, is in a long poll.
func (t *tap) resting() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.fetching.IsZero() && time.Since(t.fetching) > restTime
}

func (t *tap) promptFetches() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.prompt
}

// A tapped connection is under its tap's lock.
type tapped struct {
	net.Conn
	tap      *tap
	partial  []byte // of the next request
	fetching bool
}

func (c *tapped) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	for c.partial = append(c.partial, p[:n]...); ; {
		in := kbin.Reader{Src: c.partial}
		request := in.Bytes()
		if !in.Ok() {
			return n, err
		}
		c.partial = in.Src
		c.note(kbin.Reader{Src: request})
	}
}

func (c *tapped) note(in kbin.Reader) {
	key := kmsg.Key(in.Int16())
	version := in.Int16()
	if key == kmsg.Fetch {
		c.fetching = true
		c.tap.fetching = time.Now()
	}
	if key != kmsg.Produce {
		return
	}
	req := kmsg.ProduceRequest{Version: version}
	in.Int32()          // the correlation id
	in.NullableString() // the client's id
	if req.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	_ = req.ReadFrom(in.Src) // the listener reports what is malformed
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(p.Records) == nil {
				c.tap.compressions = append(c.tap.compressions, compressions[batch.Attributes&7])
			}
		}
	}
}

func (c *tapped) Write(p []byte) (int, error) {
	c.tap.mu.Lock()
	if c.fetching {
		if time.Since(c.tap.fetching) < restTime {
			c.tap.prompt++
		}
		c.fetching = false
		c.tap.fetching = time.Time{}
	}
	c.tap.mu.Unlock()
	return c.Conn.Write(p)
}
