package streams_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

// must stands for the error handling of a real program.
func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	colours := streambed.Topic[string, string]{Name: "colours"}
	p := must(producer.New(db, colours, nil))
	must(p.Send(ctx, "barry", "red"))
	must(p.Send(ctx, "clark", "blue"))
	must(p.Send(ctx, "barry", "blue"))

	t := streams.New("favourites")
	fans := streams.GroupTableBy(streams.Table(t, colours), func(_, colour string) string { return colour }).Count("fans")

	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	for row, err := range fans.All(app) {
		fmt.Println(row.Key, must(row.Value, err))
	}
	// Output:
	// blue 2
	// red 0
}

func ExampleJoinTable() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	regions := streambed.Topic[string, string]{Name: "regions"}
	orders := streambed.Topic[string, int64]{Name: "orders", Config: streambed.TopicConfig{Partitions: 4}}
	must(must(producer.New(db, regions, nil)).Send(ctx, "ada", "north"))
	p := must(producer.New(db, orders, nil))
	must(p.Send(ctx, "ada", 250))
	must(p.Send(ctx, "nobody", 999))
	must(p.Send(ctx, "ada", 100))

	type Sale struct {
		Region string
		Cents  int64
	}
	t := streams.New("shop")
	sales := streams.JoinTable(streams.From(t, orders), streams.Table(t, regions),
		func(_ string, cents int64, region string) Sale { return Sale{region, cents} })
	byRegion := streams.GroupBy(sales, func(_ string, s Sale) string { return s.Region })
	revenue := streams.Aggregate(byRegion, "revenue", func(_ string, s Sale, sum int64) int64 { return sum + s.Cents })

	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(revenue.Get(app, "north"))
	// Output: 350 true <nil>
}

func ExampleWindow() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	visits := streambed.Topic[string, string]{Name: "visits"}
	p := must(producer.New(db, visits, nil))
	// 9:55 comes within its window's grace, and 9:58 too late.
	for _, minute := range []int{10, 62, 55, 70, 58} {
		at := time.Date(2020, 1, 1, 9, minute, 0, 0, time.UTC)
		must(p.SendBatch(ctx, streambed.Message[string, string]{Key: "/home", Time: at}))
	}

	t := streams.New("traffic")
	hourly := streams.Window(streams.From(t, visits).GroupByKey(), streams.Tumbling(time.Hour, 5*time.Minute)).Count("hourly")

	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	for row, err := range hourly.All(app) {
		fmt.Println(row.Key.Key, row.Key.Start.Format("15:04"), must(row.Value, err))
	}
	// Output:
	// /home 09:00 2
	// /home 10:00 2
}
