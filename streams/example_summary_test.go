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

// The sum follows the orders as they are changed and cancelled.
func ExampleSum() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	type Order struct {
		Customer string
		Cents    int64
	}
	orders := streambed.Topic[string, Order]{Name: "orders"}
	must(must(producer.New(db, orders, nil)).SendBatch(ctx, []streambed.Message[string, Order]{
		{Key: "1", Value: Order{"ada", 500}},
		{Key: "2", Value: Order{"ada", 250}},
		{Key: "3", Value: Order{"bob", 900}},
		{Key: "1", Value: Order{"ada", 100}},
		{Key: "3", Tombstone: true},
	}...))

	t := streams.New("shop")
	byCustomer := streams.GroupTableBy(streams.Table(t, orders), func(_ string, o Order) string { return o.Customer })
	owed := streams.Sum(byCustomer, "owed", func(o Order) int64 { return o.Cents })

	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	for row, err := range owed.All(app) {
		fmt.Println(row.Key, row.Value, err)
	}
	// Output: ada 350 <nil>
}

// When a leader falls back, the next player takes the place.
func ExampleTopN() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	type Player struct {
		Name   string
		Rating int
	}
	players := streambed.Topic[string, Player]{Name: "players"}
	p := must(producer.New(db, players, nil))
	for _, player := range []Player{{"ada", 2100}, {"bob", 1900}, {"cy", 1800}, {"ada", 1700}} {
		must(p.Send(ctx, player.Name, player))
	}

	t := streams.New("league")
	everyone := streams.GroupTableBy(streams.Table(t, players), func(string, Player) string { return "all" })
	leaders := streams.TopN(everyone, "leaders", 2, func(p Player) int { return p.Rating })
	leaders.ToStream().ForEach(func(_ string, top []Player) error {
		fmt.Println(top)
		return nil
	})

	if err := must(streams.Start(ctx, db, t, nil)).CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [{ada 2100}]
	// [{ada 2100} {bob 1900}]
	// [{bob 1900} {cy 1800}]
}

func ExampleCountDistinct() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	monday := time.Date(2020, 1, 6, 9, 0, 0, 0, time.UTC)
	visits := streambed.Topic[string, string]{Name: "visits"}
	must(must(producer.New(db, visits, nil)).SendBatch(ctx, []streambed.Message[string, string]{
		{Key: "/home", Value: "ada", Time: monday},
		{Key: "/home", Value: "bob", Time: monday},
		{Key: "/home", Value: "ada", Time: monday.Add(time.Hour)},
		{Key: "/home", Value: "ada", Time: monday.AddDate(0, 0, 1)},
	}...))

	t := streams.New("traffic")
	days := streams.Window(streams.From(t, visits).GroupByKey(), streams.Calendar(streams.Day, time.UTC, time.Minute))
	visitors := streams.CountDistinct(days, "visitors", func(visitor string) string { return visitor })
	visitors.Final().ForEach(func(day streams.Windowed[string], count int64) error {
		fmt.Println(day.Key, day.Start.Weekday(), count)
		return nil
	})

	if err := must(streams.Start(ctx, db, t, nil)).AdvanceTo(ctx, monday.AddDate(0, 0, 2)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// /home Monday 2
	// /home Tuesday 1
}
