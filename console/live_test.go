package console

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
)

func TestRatesAndLagAreSampledOnlyAfterAVisit(t *testing.T) {
	r := newRig(t)
	r.write("t", note{})
	expect.OK(t, r.db.ResetGroup(t.Context(), "g", "t", streambed.Earliest()))
	h := &r.handler.(*console).history
	r.get("metrics")
	if h.mu.sampling {
		t.Error("sampling began without a visit")
	}
	r.get("topics.json", `"recordsPerSecond":null`)
	for range 2 {
		r.write("t", make([]note, 10)...)
		r.clock.Advance(sampleEvery)
	}
	r.get("topics.json", `"recordsPerSecond":2}`)
	r.get("group.json?name=g", `"lagGrowthPerSecond":2,"lagHistory":[{"timeMillis":1767225600000,"value":1},`+
		`{"timeMillis":1767225605000,"value":11},{"timeMillis":1767225610000,"value":21}]`)
	r.get("group?name=g", `<polyline points="0.0,96.7 50.0,63.3 100.0,30.0 "`, "growing by 2/s")

	for range 2 * maxSamples {
		r.clock.Advance(sampleEvery)
		h.visit()
	}
	if n := len(h.visit().lag["g"]); n != maxSamples {
		t.Errorf("%d samples are kept, want %d", n, maxSamples)
	}
	r.clock.Advance(keepFor + time.Second)
	if h.mu.sampling {
		t.Error("sampling goes on with nobody looking")
	}
}

// tail opens a live tail, and returns a function that waits for its next event's data.
func (r *rig) tail(query, lastEventID string) (next func() string, hangUp func()) {
	server := httptest.NewServer(r.handler)
	request, err := http.NewRequest(http.MethodGet, server.URL+"/tail.json?"+query, nil)
	expect.OK(r.t, err)
	request.Header.Set("Last-Event-ID", lastEventID)
	response, err := server.Client().Do(request)
	expect.OK(r.t, err)
	lines := bufio.NewScanner(response.Body)
	next = func() string {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return data
			}
		}
		return ""
	}
	return next, func() {
		expect.OK(r.t, response.Body.Close())
		server.Close() // waits for the handler
	}
}

func TestTailSendsWhatIsNewAndCountsWhatItSkips(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Value: "seen"}, note{Value: "missed"})
	seen := decode[admin.Record](r, "record.json?topic=t&offset=0").Seq
	next, hangUp := r.tail("topic=t&limit=2&after="+streambed.Seq{}.String(), seen.String())
	defer hangUp()
	want := func(skipped int64, values ...string) (event tailEvent) {
		t.Helper()
		expect.OK(t, json.Unmarshal([]byte(next()), &event))
		if event.Skipped != skipped || !slices.EqualFunc(event.Records, values, func(r admin.Record, v string) bool { return r.Value.Text == v }) {
			t.Fatalf("got %+v, want %q after skipping %d", event, values, skipped)
		}
		return event
	}
	want(0, "missed")
	r.write("t", note{Value: "a"}, note{Value: "b"}, note{Value: "c"})
	event := want(1, "c", "b")
	expect.Equal(t, decode[recordsView](r, event.Older).Records[0].Value.Text, "a", "what was skipped")
	expect.OK(t, r.db.AddPartitions(t.Context(), "t", 2))
	r.write("t", note{Value: "d", To: partition.At(1)})
	want(0, "d")
	expect.Equal(t, decode[recordsView](r, event.Here).Records, event.Records, "the page of an earlier event")
}

func TestTailEndsWithItsTopicOrDatabase(t *testing.T) {
	for words, end := range map[string]func(*streambed.DB) error{
		"was deleted": func(db *streambed.DB) error { return db.DeleteTopic(t.Context(), "t") },
		"is closed":   (*streambed.DB).Close,
	} {
		r := newRig(t)
		r.write("t", note{})
		next, hangUp := r.tail("topic=t", "")
		next()
		expect.OK(t, end(r.db))
		last := next()
		after := next()
		if !strings.Contains(last, words) || after != "" {
			t.Errorf("got %q and then %q, want %q and the end", last, after, words)
		}
		hangUp()
	}
}
