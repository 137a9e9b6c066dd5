package streams_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

var monday = time.Date(2020, 1, 6, 0, 0, 0, 0, time.UTC)

// An event is a record of an example, some time after monday.
type event struct {
	topic      streambed.Topic[string, string]
	after      time.Duration
	key, value string
}

// runOver takes some events through a topology, and closes its last windows.
func runOver(t *streams.Topology, events ...event) {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	err := db.Update(ctx, func(tx *streambed.Tx) error {
		for _, e := range events {
			must(e.topic.Write(tx, streambed.Message[string, string]{Key: e.key, Value: e.value, Time: monday.Add(e.after)}))
		}
		return nil
	})
	app := must(streams.Start(ctx, db, t, nil))
	if err := errors.Join(err, app.AdvanceTo(ctx, monday.AddDate(1, 0, 0)), db.Close()); err != nil {
		log.Fatal(err)
	}
}

func printRecord(key, value string) error {
	_, err := fmt.Println(key, value)
	return err
}

func printWindow(w streams.Windowed[string], value string) error {
	return printRecord(w.Key, w.Start.Format("15:04 ")+value)
}

// A review may be written long after its product was listed, or be imported before it.
func ExampleUnbounded() {
	products := streambed.Topic[string, string]{Name: "products"}
	reviews := streambed.Topic[string, string]{Name: "reviews"}

	t := streams.New("catalog")
	streams.JoinStreams(streams.From(t, products), streams.From(t, reviews), "reviewed", streams.Unbounded(),
		func(_, product, review string) string { return product + ": " + review }).ForEach(printRecord)

	runOver(t,
		event{reviews, 0, "p1", "sturdy"},
		event{products, time.Hour, "p1", "kettle"},
		event{reviews, 300 * 24 * time.Hour, "p1", "still works"})
	// Output:
	// p1 kettle: sturdy
	// p1 kettle: still works
}

func ExampleLeftJoinInWindow() {
	visits := streambed.Topic[string, string]{Name: "visits"}
	orders := streambed.Topic[string, string]{Name: "orders"}

	t := streams.New("funnel")
	streams.LeftJoinInWindow(streams.From(t, visits), streams.From(t, orders), "converted", streams.Tumbling(time.Hour, time.Minute),
		func(_ streams.Windowed[string], page, item string, ordered bool) string {
			if !ordered {
				return "left from " + page
			}
			return "bought a " + item
		}).ForEach(printWindow)

	runOver(t,
		event{visits, 10 * time.Minute, "ada", "/kettles"},
		event{orders, 20 * time.Minute, "ada", "kettle"},
		event{visits, 50 * time.Minute, "bob", "/mugs"},
		event{orders, 70 * time.Minute, "bob", "mug"})
	// Output:
	// ada 00:00 bought a kettle
	// bob 00:00 left from /mugs
}

func ExampleDeduplicate() {
	alarms := streambed.Topic[string, string]{Name: "alarms"}

	t := streams.New("pager")
	streams.Deduplicate(streams.From(t, alarms), "paged", time.Hour).ForEach(printRecord)

	runOver(t,
		event{alarms, 0, "boiler", "hot"},
		event{alarms, 40 * time.Minute, "boiler", "hotter"},
		event{alarms, 80 * time.Minute, "boiler", "still hot"})
	// Output:
	// boiler hot
	// boiler still hot
}

func ExampleDeduplicateBy() {
	payments := streambed.Topic[string, string]{Name: "payments"}

	t := streams.New("ledger")
	reference := func(_, reference string) string { return reference }
	streams.DeduplicateBy(streams.From(t, payments), "references", streambed.Forever, reference).ForEach(printRecord)

	runOver(t,
		event{payments, 0, "ada", "ref-1"},
		event{payments, time.Minute, "ada", "ref-2"},
		event{payments, 90 * 24 * time.Hour, "ada", "ref-1"})
	// Output:
	// ada ref-1
	// ada ref-2
}

func ExampleCogroup_windows() {
	orders := streambed.Topic[string, string]{Name: "orders"}
	refunds := streambed.Topic[string, string]{Name: "refunds"}

	t := streams.New("statements")
	hours := streams.Tumbling(time.Hour, time.Minute)
	bought := streams.Cogroup(streams.Window(streams.From(t, orders).GroupByKey(), hours),
		func(_ streams.Windowed[string], item, statement string) string { return statement + "+" + item })
	returned := streams.Cogroup(streams.Window(streams.From(t, refunds).GroupByKey(), hours),
		func(_ streams.Windowed[string], item, statement string) string { return statement + "-" + item })
	bought.With(returned).Aggregate("hourly").Final().ForEach(printWindow)

	runOver(t,
		event{orders, 10 * time.Minute, "ada", "mug"},
		event{refunds, 20 * time.Minute, "ada", "kettle"},
		event{orders, 70 * time.Minute, "ada", "teapot"})
	// Output:
	// ada 00:00 +mug-kettle
	// ada 01:00 +teapot
}

func ExampleExpireAfter() {
	items := streambed.Topic[string, string]{Name: "items"}

	t := streams.New("shop")
	carts := streams.NewKeyValueStore[string, string](t, "carts", streams.ExpireAfter(streams.StreamTime, time.Hour))
	streams.Process(streams.From(t, items), "fill", func(c *streams.Context[string, string], r streambed.Record[string, string]) error {
		cart, _, err := carts.Get(c, r.Key)
		if err != nil {
			return err
		}
		cart += "+" + r.Value
		c.Forward(r.Key, cart)
		return carts.Put(c, r.Key, cart)
	}, streams.Uses(carts)).ForEach(printRecord)

	runOver(t,
		event{items, 0, "ada", "mug"},
		event{items, 50 * time.Minute, "ada", "kettle"},
		event{items, 2 * time.Hour, "ada", "teapot"})
	// Output:
	// ada +mug
	// ada +mug+kettle
	// ada +teapot
}

// Berlin's clocks went forward on 29 March 2020.
func ExampleCalendar() {
	visits := streambed.Topic[string, string]{Name: "visits"}
	berlin := must(time.LoadLocation("Europe/Berlin"))

	t := streams.New("traffic")
	days := streams.Window(streams.From(t, visits).GroupByKey(), streams.Calendar(streams.Day, berlin, time.Minute))
	days.Count("daily").Final().ForEach(func(day streams.Windowed[string], count int64) error {
		_, err := fmt.Println(day.Start.In(berlin).Format(time.DateOnly), day.End.Sub(day.Start), count)
		return err
	})

	midnight := time.Date(2020, 3, 29, 0, 0, 0, 0, berlin).Sub(monday)
	runOver(t,
		event{visits, midnight, "/home", ""},
		event{visits, midnight + 22*time.Hour, "/home", ""},
		event{visits, midnight + 23*time.Hour, "/home", ""})
	// Output:
	// 2020-03-29 23h0m0s 2
	// 2020-03-30 24h0m0s 1
}
