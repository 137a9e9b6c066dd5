package streambedtest_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestADriverSettlesWhatIsScheduledAndWhatThatSchedules(t *testing.T) {
	countdown := streambed.Topic[string, string]{Name: "countdown"}
	var d *streambedtest.Driver
	schedule := func(n int, after time.Duration) error {
		return d.DB().Update(t.Context(), func(tx *streambed.Tx) error {
			return countdown.Schedule(tx, "id", d.Now().Add(after), streambed.Message[string, string]{Value: strconv.Itoa(n)})
		})
	}
	topology := streams.New("countdown")
	streams.From(topology, countdown).ForEach(func(_, value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n == 0 {
			return err
		}
		return schedule(n-1, 0)
	})
	d = streambedtest.Start(t, topology, nil)

	expect.OK(t, schedule(20, time.Hour))
	d.Advance(time.Hour - time.Millisecond)
	expect.Equal(t, len(streambedtest.Read(d, countdown)), 0)
	d.Advance(time.Millisecond)
	expect.Equal(t, len(streambedtest.Read(d, countdown)), 21)
}
