package streams_test

import (
	"context"
	"fmt"
	"log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

func Example_erasure() {
	ctx := context.Background()
	db := must(streambed.OpenMemory(nil))
	defer db.Close()

	countries := streambed.Topic[string, string]{Name: "countries"}
	p := must(producer.New(db, countries, nil))
	must(p.Send(ctx, "ada", "uk"))
	must(p.Send(ctx, "alan", "uk"))

	t := streams.New("census")
	country := func(_, country string) string { return country }
	residents := streams.GroupTableBy(streams.Table(t, countries), country).Count("residents")
	streams.GroupBy(streams.From(t, countries), country).Count("arrivals")
	app := must(streams.Start(ctx, db, t, nil))
	if err := app.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}

	var report streambed.ErasureReport
	if err := countries.Erase(ctx, db, "ada", streambed.ReportTo(&report)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("erased from:", report.Erased)
	fmt.Println("not reached:", report.Unreached)
	for row, err := range residents.All(app) {
		fmt.Println(row.Key, must(row.Value, err))
	}
	// Output:
	// erased from: [store countries of application census]
	// not reached: [store arrivals of application census]
	// uk 1
}
