package topiclog

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

// wantOffsetsAt checks OffsetAt against a scan, for the times around each record's.
func wantOffsetsAt(t *testing.T, topic *Topic) {
	t.Helper()
	bounds, err := topic.Bounds(0)
	expect.OK(t, err)
	reader, err := topic.NewReader(0, bounds.Start)
	expect.OK(t, err)
	type stamp struct{ offset, time int64 }
	var stamps []stamp
	times := map[int64]bool{math.MinInt64: true, 0: true, math.MaxInt64: true}
	for {
		r, err := reader.Next(bounds.End)
		expect.OK(t, err)
		if r == nil {
			break
		}
		stamps = append(stamps, stamp{r.Offset, r.Time})
		times[r.Time-1], times[r.Time], times[r.Time+1] = true, true, true
	}
	for time := range times {
		want := bounds.End
		for _, s := range stamps {
			if s.time >= time {
				want = s.offset
				break
			}
		}
		if got, err := topic.OffsetAt(t.Context(), 0, time); err != nil || got != want {
			t.Fatalf("time %d is at offset %d, %v; want %d", time, got, err, want)
		}
	}
}

func TestOffsetAtAgreesWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, c := range []struct {
		name   string
		config log.Config
		time   func(i int64) int64
	}{
		{"rising", log.Config{}, func(i int64) int64 { return i / 3 }},
		{"falling", log.Config{}, func(i int64) int64 { return 50 - i }},
		{"jittered", log.Config{}, func(i int64) int64 { return i - 100 + random.Int64N(30) }},
		{"random", log.Config{}, func(int64) int64 { return random.Int64N(200) - 100 }},
		{"one-far-ahead", log.Config{}, func(i int64) int64 { return i + map[int64]int64{20: 1 << 40}[i] }},
		{"arrival", log.Config{ArrivalTime: true}, func(i int64) int64 { return i << 40 }},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLog(t)
			topic := declare(t, l, c.name, c.config)
			wantOffsetsAt(t, topic)
			for i := int64(0); i < 150; {
				a := topic.NewAppend()
				for range 1 + random.IntN(8) {
					a.Add(0, &log.Entry{Time: c.time(i)})
					i++
				}
				a.Seal()
				expect.OK(t, l.store.Commit(t.Context(), a))
			}
			wantOffsetsAt(t, topic)
		})
	}
}

func TestOffsetAtStopsAtWhatIsVisible(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{})
	expect.OK(t, l.store.Commit(t.Context(), keyless(topic, 2)))
	accepted, err := l.store.Submit(t.Context(), keyless(topic, 3))
	expect.OK(t, err)
	if got, err := topic.OffsetAt(t.Context(), 0, 1); got != 2 || err != nil {
		t.Errorf("got offset %d, %v; want the visible end", got, err)
	}
	expect.OK(t, accepted.Wait())
}

func TestOffsetAtRefusals(t *testing.T) {
	l := newLog(t)
	topic := declare(t, l, "t", log.Config{})
	_, err := topic.OffsetAt(t.Context(), 1, 0)
	expect.Error(t, err, errs.Invalid)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = topic.OffsetAt(ctx, 0, 0)
	expect.Error(t, err, context.Canceled)
	expect.OK(t, l.store.Commit(t.Context(), topic.Deletion()))
	_, err = topic.OffsetAt(t.Context(), 0, 0)
	expect.Error(t, err, errs.NotFound)
}
