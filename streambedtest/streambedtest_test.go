package streambedtest_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

var epoch = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func TestOpenIsPrivateAndClosedWithTheTest(t *testing.T) {
	var db *streambed.DB
	t.Run("owner", func(t *testing.T) {
		db = streambedtest.Open(t)
		for _, db := range []*streambed.DB{db, streambedtest.Open(t, nil)} {
			if err := db.CreateTopic(t.Context(), "same", streambed.TopicConfig{}); err != nil {
				t.Fatal(err)
			}
		}
	})
	if _, err := db.Topics(); !errors.Is(err, streambed.ErrClosed) {
		t.Errorf("after its test the database gives %v, want ErrClosed", err)
	}
}

func TestWithClockStampsRecords(t *testing.T) {
	clock := streambedtest.NewClock(epoch)
	db := streambedtest.Open(t, streambedtest.WithClock(clock))
	topic := streambed.Topic[string, string]{Name: "events", Config: streambed.TopicConfig{ArrivalTime: true}}
	p, err := producer.New(db, topic, nil)
	if err != nil {
		t.Fatal(err)
	}
	clock.Advance(time.Hour)
	if _, err := p.SendBatch(t.Context(), streambed.Message[string, string]{Time: epoch}); err != nil {
		t.Fatal(err)
	}
	var got []time.Time
	for r, err := range topic.Scan(t.Context(), db, streambed.Position{}) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, r.Time)
	}
	if want := []time.Time{epoch.Add(time.Hour)}; !slices.EqualFunc(got, want, time.Time.Equal) {
		t.Errorf("the records are stamped %v, want %v", got, want)
	}
}

func TestClockCallsWhatIsDueInOrder(t *testing.T) {
	clock := streambedtest.NewClock(epoch)
	var calls string
	after := func(d time.Duration, name string) func() { return clock.AfterFunc(d, func() { calls += name }) }
	after(3, "c")
	after(1, "a")
	after(1, "b")
	after(2, "stopped")()
	stop := after(3, "stopped in the same step")
	clock.AfterFunc(2, func() {
		stop()
		after(1, "d")
	})
	for _, step := range []struct {
		by   time.Duration
		want string
	}{{0, ""}, {1, "ab"}, {2, "abc"}, {1, "abcd"}, {100, "abcd"}} {
		clock.Advance(step.by)
		if calls != step.want {
			t.Fatalf("at %v the calls are %q, want %q", clock.Now().Sub(epoch), calls, step.want)
		}
	}
}

func TestClockDoesNotCallFromAfterFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		called := make(chan time.Time) // unbuffered, so a direct call would deadlock
		clock := streambedtest.NewClock(epoch)
		clock.AfterFunc(0, func() { called <- clock.Now() })
		if now := <-called; !now.Equal(epoch) {
			t.Errorf("called at %v, want %v", now, epoch)
		}
	})
}

func ExampleClock() {
	clock := streambedtest.NewClock(time.Date(2024, 1, 1, 9, 0, 0, 0, time.UTC))
	clock.AfterFunc(time.Hour, func() { fmt.Println("due at", clock.Now().Format(time.Kitchen)) })
	clock.Advance(59 * time.Minute)
	fmt.Println("not yet")
	clock.Advance(time.Minute)
	// Output:
	// not yet
	// due at 10:00AM
}

// BenchmarkOpen includes closing, as a test pays for both.
func BenchmarkOpen(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if err := streambedtest.Open(b).Close(); err != nil {
			b.Fatal(err)
		}
	}
}
