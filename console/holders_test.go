package console

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams"
)

func TestAHolderIsShownWithTheWayToReleaseIt(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Compact: true})
	expect.OK(t, r.furnish().Close())
	const held = "waits for the application"
	if strings.Contains(r.get("topics")+r.get("topic?name=t"), held) {
		t.Error("an application that has read everything is said to hold compaction back")
	}

	r.write("t", note{Key: "b", Value: "4"}, note{Key: "b", Value: "5"})
	r.clock.Advance(time.Minute)
	for _, page := range []string{"topics", "topic?name=t"} {
		r.get(page, held, ">counter</a>", "is stopped", "2 offsets", "streams.Reset", "streambed group delete counter --force")
	}
	for _, page := range []string{"topics.json", "topic.json?name=t"} {
		r.get(page, `"holders":[{"name":"counter","kind":"application","topic":"t","running":false,"offsets":2,`, `"sinceMillis":1767225600000`)
	}
	const labels = `{holder="counter",kind="application",topic="t"}`
	r.get("metrics", "streambed_holder_offsets"+labels+" 2\n", "streambed_holder_age_seconds"+labels+" 60\n",
		"streambed_holder_running"+labels+" 0\n")

	expect.OK(t, streams.Reset(t.Context(), r.db, "counter"))
	if strings.Contains(r.get("topics")+r.get("topic.json?name=t")+r.get("metrics"), `"counter"`) {
		t.Error("the holder is still shown after its release")
	}
}

func TestATopicNamesItsOwner(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "k"})
	topology := streams.New("counter")
	streams.From(topology, streambed.Topic[string, string]{Name: "t"}).GroupByKey().Count("counts", streams.Changelog())
	_, err := streams.Start(t.Context(), r.db, topology, nil)
	expect.OK(t, err)
	r.get("topic?name=counter-counts-changelog", "made for the application counter")
	r.get("topic.json?name=counter-counts-changelog", `"owner":"counter"`)
	if strings.Contains(r.get("topic.json?name=t"), "owner") {
		t.Error("the user's own topic has an owner")
	}
}
