package streams_test

import (
	"context"
	"fmt"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

// Owners has each pet's owner.
var Owners = streambed.Topic[string, string]{Name: "owners"}

// startPets runs a topology on a new database that has three pets.
func startPets(t *streams.Topology) (app *streams.App, adopt func(pet, owner string), done func()) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "pets")
	must(err)
	db, err := streambed.Open(dir, nil)
	must(err)
	app, err = streams.Start(ctx, db, t, nil)
	must(err)
	adopt = func(pet, owner string) {
		must(db.Update(ctx, func(tx *streambed.Tx) error {
			_, err := Owners.Write(tx, streambed.Message[string, string]{Key: pet, Value: owner})
			return err
		}))
		must(app.CatchUp(ctx))
	}
	adopt("rex", "ada")
	adopt("tom", "bob")
	adopt("fifi", "ada")
	return app, adopt, func() {
		must(db.Close())
		must(os.RemoveAll(dir))
	}
}

func ExampleIndex() {
	t := streams.New("pets")
	byOwner := streams.Index(streams.Table(t, Owners), "by-owner", func(_, owner string) string { return owner })
	app, _, done := startPets(t)
	defer done()

	for row, err := range byOwner.Find(app, "ada") {
		fmt.Println(row.Key, err)
	}
	// Output:
	// fifi <nil>
	// rex <nil>
}

func ExampleScan() {
	t := streams.New("pets")
	pets := streams.Table(t, Owners)
	app, _, done := startPets(t)
	defer done()

	for row, err := range streams.Scan(app, pets, streams.Query[string]{From: new("r"), Reverse: true}) {
		fmt.Println(row.Key, row.Value, err)
	}
	// Output:
	// tom bob <nil>
	// rex ada <nil>
}

func ExampleScanPage() {
	t := streams.New("pets")
	pets := streams.Table(t, Owners)
	app, _, done := startPets(t)
	defer done()

	query := streams.Query[string]{Limit: 2}
	for {
		page, err := streams.ScanPage(app, pets, query)
		fmt.Println(page.Rows, err)
		if page.Next == "" {
			break
		}
		query.After = page.Next
	}
	// Output:
	// [{fifi ada} {rex ada}] <nil>
	// [{tom bob}] <nil>
}

func ExampleWatch() {
	t := streams.New("pets")
	pets := streams.Table(t, Owners)
	app, adopt, done := startPets(t)
	defer done()

	var cursor string
	for change, err := range streams.Watch(context.Background(), app, pets, streams.Query[string]{Limit: 3}) {
		fmt.Println(change.Key, change.Value, err)
		cursor = change.Cursor
	}
	adopt("rex", "bob")
	adopt("rex", "eve")
	for change, err := range streams.Watch(context.Background(), app, pets, streams.Query[string]{After: cursor, Limit: 1}) {
		fmt.Println("later:", change.Key, change.Value, err)
	}
	// Output:
	// fifi ada <nil>
	// rex ada <nil>
	// tom bob <nil>
	// later: rex eve <nil>
}
