//go:build linux

package exactlyonce

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

// The programs in testdata have these names and numbers too.
const (
	input   = "input"
	copies  = "copies"  // each input record as it is
	counts  = "counts"  // for each input record, the count of its word so far
	windows = "windows" // the same within its second
	group   = "application"

	partitions = 4 // of each topic
	users      = 23
	words      = 17
)

// Input record n has the value n, and its key, word and time follow from that.
func userOf(n int) string    { return fmt.Sprint("user", n%users) }
func wordOf(n int) string    { return fmt.Sprint("word", n%words) }
func timeOf(n int) time.Time { return time.UnixMilli(1_700_000_000_000 + 10*int64(n)) }

// A feeder writes about 500 input records a second, by an idempotent producer.
type feeder struct {
	fed  atomic.Int64
	stop func() // returns once all are acknowledged
}

func (s *server) feed() *feeder {
	client := s.client()
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	f := &feeder{stop: func() {
		cancel()
		running.Wait()
		patient, giveUp := context.WithTimeout(s.t.Context(), child.Patience)
		defer giveUp()
		expect.OK(s.t, client.Flush(patient))
	}}
	acknowledged := func(r *kgo.Record, err error) {
		if err != nil && s.t.Context().Err() == nil {
			s.t.Errorf("writing input record %s: %v", r.Value, err)
		}
	}
	running.Go(func() {
		for pace := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-pace {
			n := f.count()
			r := &kgo.Record{Topic: input, Key: []byte(userOf(n)), Value: []byte(strconv.Itoa(n)), Timestamp: timeOf(n)}
			client.Produce(s.t.Context(), r, acknowledged)
			f.fed.Add(1)
		}
	})
	return f
}

func (f *feeder) count() int { return int(f.fed.Load()) }
