package streambedtest_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type message = streambed.Message[string, string]

var (
	input  = streambed.Topic[string, string]{Name: "input", Config: streambed.TopicConfig{Partitions: 3}}
	output = streambed.Topic[string, string]{Name: "output", Config: streambed.TopicConfig{Partitions: 5}}

	errBad = errors.New("bad value")
)

// copier copies input to output, and fails on the value "bad".
func copier() *streams.Topology {
	t := streams.New("copier")
	streams.TryMapValues(streams.From(t, input), func(_, value string) (string, error) {
		if value == "bad" {
			return "", errBad
		}
		return value, nil
	}).To(output)
	return t
}

func wantNew(t *testing.T, d *streambedtest.Driver, topic streambed.Topic[string, string], want string) {
	t.Helper()
	var keys []string
	for _, r := range streambedtest.Read(d, topic) {
		keys = append(keys, r.Key)
	}
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("the new keys of %s are %q, want %q", topic.Name, got, want)
	}
}

func writeDirectly(t *testing.T, d *streambedtest.Driver, key, value string) {
	t.Helper()
	if err := d.DB().Update(t.Context(), func(tx *streambed.Tx) error { return input.Append(tx, key, value) }); err != nil {
		t.Fatal(err)
	}
}

func TestReadGivesWhatIsNewInCommitOrder(t *testing.T) {
	d := streambedtest.Start(t, copier(), nil)
	for _, keys := range []string{"", "h g f e d c b a", "", "a z a y"} {
		for key := range strings.FieldsSeq(keys) {
			streambedtest.Send(d, input, key, "")
		}
		wantNew(t, d, output, keys)
	}
}

func TestReadKeepsTheOrderWithinACommit(t *testing.T) {
	d := streambedtest.Start(t, copier(), nil)
	streambedtest.SendBatch(d, input,
		message{Key: "c", To: partition.At(2)}, message{Key: "b", To: partition.At(0)}, message{Key: "a", To: partition.At(0)})
	wantNew(t, d, input, "c b a")
}

func TestReadFollowsATopicThatIsMadeLaterOrAgain(t *testing.T) {
	d := streambedtest.Start(t, copier(), nil)
	other := streambed.Topic[string, string]{Name: "other"}
	for _, key := range []string{"a", "b"} {
		wantNew(t, d, other, "")
		streambedtest.Send(d, other, key, "")
		wantNew(t, d, other, key)
		if err := d.DB().DeleteTopic(t.Context(), other.Name); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMessagesArriveWhole(t *testing.T) {
	now := time.Date(2031, 5, 1, 0, 0, 0, 0, time.UTC)
	d := streambedtest.Start(t, copier(), &streambedtest.DriverOptions{Now: now})
	streambedtest.SendBatch(d, input, message{Key: "a", Time: now.Add(-time.Hour), Headers: []streambed.Header{{Key: "trace"}}})
	streambedtest.Delete(d, input, "a")
	got := streambedtest.Read(d, output)
	if len(got) != 2 || !got[0].Time.Equal(now.Add(-time.Hour)) || len(got[0].Headers) != 1 ||
		!got[1].Tombstone || !got[1].Time.Equal(now) || got[1].Offset != 1 || got[1].Topic != output.Name {
		t.Errorf("got %+v, want an hour-old record with a header, then a tombstone", got)
	}
}

func TestRows(t *testing.T) {
	topology := streams.New("table")
	table := streams.Table(topology, input)
	d := streambedtest.Start(t, topology, nil)
	for _, key := range []string{"c", "b", "a"} {
		streambedtest.Send(d, input, key, key+key)
	}
	streambedtest.Delete(d, input, "b")
	want := []streams.Row[string, string]{{Key: "a", Value: "aa"}, {Key: "c", Value: "cc"}}
	if got := streambedtest.Rows(d, table); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAdvanceFiresWhatIsDue(t *testing.T) {
	type call = streams.Context[string, string]
	topology := streams.New("reminders")
	timers := streams.NewTimers[string](topology, "due", streams.WallTime)
	streams.Process(streams.From(topology, input), "remind",
		func(c *call, r streambed.Record[string, string]) error {
			return timers.Set(c, r.Key, c.Now(streams.WallTime).Add(time.Minute))
		},
		streams.OnTimer(timers, func(c *call, key string, _ time.Time) error {
			c.Forward(key, "")
			return nil
		})).To(output)

	d := streambedtest.Start(t, topology, nil)
	writeDirectly(t, d, "a", "")
	d.Advance(time.Minute - time.Millisecond)
	wantNew(t, d, output, "")
	d.Advance(time.Millisecond)
	wantNew(t, d, output, "a")
	if got := d.Now().Format(time.RFC3339); got != "2000-01-01T00:01:00Z" {
		t.Errorf("the clock reads %s", got)
	}
}

func TestSettleInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := streambedtest.Start(t, copier(), nil)
		writeDirectly(t, d, "a", "")
		d.Settle()
		wantNew(t, d, output, "a")
	})
}

func TestAFailureCanBeExpected(t *testing.T) {
	d := streambedtest.Start(t, copier(), nil)
	writeDirectly(t, d, "a", "bad")
	<-d.App().Done()
	if err := d.App().Close(); !errors.Is(err, errBad) {
		t.Errorf("got %v, want %v", err, errBad)
	}
}

// A spy is a test whose failures are kept rather than reported.
type spy struct {
	testing.TB
	failures []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTestOnce(t *testing.T) {
	for want, mistake := range map[string]func(testing.TB, *streambedtest.Driver){
		"starting the topology":     func(t testing.TB, _ *streambedtest.Driver) { streambedtest.Start(t, nil, nil) },
		"bad value":                 func(_ testing.TB, d *streambedtest.Driver) { streambedtest.Send(d, input, "a", "bad") },
		"cannot advance":            func(_ testing.TB, d *streambedtest.Driver) { d.Advance(-time.Second) },
		"advancing the application": func(_ testing.TB, d *streambedtest.Driver) { d.AdvanceTo(time.Unix(1<<60, 0)) },
		"sending to input": func(_ testing.TB, d *streambedtest.Driver) {
			streambedtest.SendBatch(d, input, message{To: partition.At(9)})
		},
		"reading output": func(_ testing.TB, d *streambedtest.Driver) {
			streambedtest.Send(d, input, "a", "not a number")
			streambedtest.Read(d, streambed.Topic[string, int64]{Name: output.Name})
		},
		"reading the table": func(_ testing.TB, d *streambedtest.Driver) {
			streambedtest.Rows(d, streams.Table(streams.New("another"), input))
		},
		"the application failed": func(t testing.TB, d *streambedtest.Driver) {
			_ = d.DB().Update(t.Context(), func(tx *streambed.Tx) error { return input.Append(tx, "a", "bad") })
			<-d.App().Done()
		},
	} {
		var s spy
		t.Run(want, func(t *testing.T) {
			s.TB = t
			var test sync.WaitGroup
			test.Go(func() { mistake(&s, streambedtest.Start(&s, copier(), nil)) })
			test.Wait()
		})
		if len(s.failures) != 1 || !strings.Contains(s.failures[0], want) {
			t.Errorf("the failures are %q, want one with %q", s.failures, want)
		}
	}
}
