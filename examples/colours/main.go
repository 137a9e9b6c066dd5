// Colours counts how many people have each favourite colour, as they change
// their minds. It prints every update of the counts, and then the final table.
//
//	go run ./examples/colours
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

var (
	choices = streambed.Topic[string, string]{Name: "choices"} // person, colour
	updates = streambed.Topic[string, int64]{Name: "updates"}  // colour, fans
)

type choice = streambed.Message[string, string]

var input = []choice{
	{Key: "barry", Value: "red"},
	{Key: "clark", Value: "blue"},
	{Key: "hal", Value: "green"},
	{Key: "barry", Value: "blue"},
}

// countFans counts the rows of a table, not the records of a stream. So a
// person's new choice replaces the old one, and the old colour loses a fan.
func countFans(t *streams.Topology) streams.KTable[string, int64] {
	favourites := streams.From(t, choices).Filter(onPalette).ToTable("favourites")
	byColour := streams.GroupTableBy(favourites, func(_, colour string) string { return colour })
	return byColour.Count("fans")
}

func onPalette(_, colour string) bool {
	return slices.Contains([]string{"red", "green", "blue"}, colour)
}

func main() {
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close() // closes the producer and the application too
	if err := run(context.Background(), db, input, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, db *streambed.DB, input []choice, out io.Writer) error {
	t := streams.New("colours")
	fans := countFans(t)
	fans.ToStream().To(updates)
	app, err := streams.Start(ctx, db, t, nil)
	if err != nil {
		return err
	}

	p, err := producer.New(db, choices, nil)
	if err != nil {
		return err
	}
	if _, err := p.SendBatch(ctx, input...); err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}

	fmt.Fprintln(out, "Updates:")
	for update, err := range updates.Scan(ctx, db, streambed.Position{}) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s,%d\n", update.Key, update.Value)
	}
	fmt.Fprintln(out, "\nTable:")
	for row, err := range fans.All(app) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s,%d\n", row.Key, row.Value)
	}
	return nil
}
