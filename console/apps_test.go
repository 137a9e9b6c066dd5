package console

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
)

func (r *rig) start(topology *streams.Topology) *streams.App {
	r.t.Helper()
	app, err := streams.Start(r.t.Context(), r.db, topology, nil)
	expect.OK(r.t, err)
	expect.OK(r.t, app.CatchUp(r.t.Context()))
	return app
}

func (r *rig) lacks(body, part string) {
	r.t.Helper()
	if strings.Contains(body, part) {
		r.t.Errorf("%s is in\n%.5000s", part, body)
	}
}

func TestThePageSaysWhatFinalResultsWaitFor(t *testing.T) {
	const (
		page   = "app?name=shop"
		heldBy = `It is held back by <a href="records?partition=1&amp;topic=orders">orders/1</a>.`
	)
	r := newRig(t)
	r.clock.Advance(time.Hour)
	r.create("orders", streambed.TopicConfig{Partitions: 2})
	topology := streams.New("shop")
	orders := streams.From(topology, streambed.Topic[string, string]{Name: "orders"})
	streams.Window(orders.GroupByKey(), streams.Tumbling(5*time.Minute, 0)).Count("visits").Final()
	app := r.start(topology)
	order := func(to, minute int) {
		r.write("orders", note{Key: "k", To: partition.At(to), Time: epoch.Add(time.Duration(minute) * time.Minute)})
		expect.OK(t, app.CatchUp(t.Context()))
	}

	order(0, 20)
	r.lacks(r.get(page, "has no watermark yet", heldBy, ">no watermark yet<", ">held by orders/1<"), `id="late"`)
	r.lacks(r.get("metrics", `streambed_step_held_by_partition{app="shop",name="final",step="2",topic="orders"} 1`), "step_watermark")
	r.lacks(r.get("app.json?name=shop", `"waits":true`, `"heldByTopic":"orders","heldByPartition":1`), `"watermark"`)

	order(1, 3)
	order(0, 1) // late in its own partition
	r.get(page, "Step 2, <b>final</b>", "waits at the watermark <b>2026-01-01 00:03:00.000</b>", heldBy,
		">watermark 2026-01-01 00:03:00<", ">1 late<", "dropped 1 late record since")
	r.get("app.json?name=shop", `"late":1,"overtaken":0,"watermark":"2026-01-01T00:03:00Z"`)
	r.get("metrics", `streambed_step_watermark_timestamp_seconds{app="shop",name="final",step="2"} 1.76722578e+09`,
		`streambed_step_late_records_total{app="shop",name="count visits",step="1"} 1`)

	r.clock.Advance(2 * time.Minute) // both partitions fall idle
	expect.OK(t, app.CatchUp(t.Context()))
	r.get(page, "waits at the watermark <b>2026-01-01 00:20:00.000</b>", ">held by orders/0<")
	order(1, 4)
	r.get(page, ">1 overtaken<")
	r.get("metrics", `streambed_step_overtaken_records_total{app="shop",name="from orders",step="0"} 1`)

	expect.OK(t, app.Close())
	r.lacks(r.get(page, ">stopped<"), "watermark")
}

func TestBuffersShowTheirGraceAndHaveNoPage(t *testing.T) {
	r := newRig(t)
	topology := streams.New("app")
	orders := streams.From(topology, streambed.Topic[string, string]{Name: "orders"})
	prices := streams.VersionedTable(topology, streambed.Topic[string, string]{Name: "prices"}, time.Hour)
	sorted := streams.SortByTime(orders, "sorted", streambed.Forever)
	streams.JoinTable(sorted, prices, func(_, order, _ string) string { return order }, streams.Grace(time.Minute))
	r.start(topology)
	page := r.get("app?name=app", "<dt>sorted", "sorting buffer", "grace forever", "<dt>prices-waiting", "buffer of waiting records", "grace 1 min")
	r.lacks(page, "name=sorted")
	r.lacks(page, "name=prices-waiting")
}

func TestABoxShortensALongTopicAndKeepsThePartition(t *testing.T) {
	figures := streams.StepStats{HeldByTopic: "\u202e" + strings.Repeat("x", 100), HeldByPartition: 1234}
	b := newBox(admin.Application{}, admin.Step{Counters: &figures})
	expect.Equal(t, b.HeldBy, `held by \u202exxxxxxx…/1234`)
}
