package streams_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// No record follows the last window of finite input, so only AdvanceTo closes it.
func ExampleApp_AdvanceTo() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	nine := time.Date(2020, 1, 1, 9, 0, 0, 0, time.UTC)
	visits := streambed.Topic[string, string]{Name: "visits"}
	p := must(producer.New(db, visits, nil))
	for _, after := range []time.Duration{10 * time.Minute, 40 * time.Minute, 80 * time.Minute} {
		must(p.SendBatch(ctx, streambed.Message[string, string]{Key: "/home", Time: nine.Add(after)}))
	}

	t := streams.New("traffic")
	hours := streams.Window(streams.From(t, visits).GroupByKey(), streams.Tumbling(time.Hour, 5*time.Minute))
	hours.Count("hourly").Final().ForEach(func(hour streams.Windowed[string], count int64) error {
		fmt.Println(hour.Key, hour.Start.Format("15:04"), count)
		return nil
	})

	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("caught up")

	// The last window ends at 11:00, and its grace at 11:05.
	if err := app.AdvanceTo(ctx, nine.Add(2*time.Hour+5*time.Minute)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// /home 09:00 2
	// caught up
	// /home 10:00 1
}

// Two gates report on one parcel, each to its own partition and one after the other.
func ExampleSortByTime() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	nine := time.Date(2020, 1, 1, 9, 0, 0, 0, time.UTC)
	scan := func(gate int, after time.Duration, event string) streambed.Message[string, string] {
		return streambed.Message[string, string]{Key: "parcel", Value: event, Time: nine.Add(after), To: partition.At(gate)}
	}
	scans := streambed.Topic[string, string]{Name: "scans", Config: streambed.TopicConfig{Partitions: 2}}
	must(must(producer.New(db, scans, nil)).SendBatch(ctx,
		scan(0, 0, "received"),
		scan(0, 20*time.Minute, "loaded"),
		scan(1, 10*time.Minute, "weighed"),
		scan(1, 30*time.Minute, "dispatched")))

	t := streams.New("tracking")
	streams.SortByTime(streams.From(t, scans), "sorted", time.Minute).ForEach(func(_, event string) error {
		fmt.Println(event)
		return nil
	})

	// The newest records wait for the watermark, which AdvanceTo takes past them.
	app := must(streams.Start(ctx, db, t, nil))
	if err := app.AdvanceTo(ctx, nine.Add(time.Hour)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// received
	// weighed
	// loaded
	// dispatched
}
