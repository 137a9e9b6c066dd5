package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	// The program opens its database, and lets other processes in until it closes that.
	db, err := streambed.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := admin.Listen(db); err != nil {
		log.Fatal(err)
	}

	// A tool, which would be another process, needs only the directory.
	service, err := admin.Dial(ctx, dir)
	if err != nil {
		log.Fatal(err)
	}
	if err := service.CreateTopic(ctx, "orders", streambed.TopicConfig{Partitions: 4}); err != nil {
		log.Fatal(err)
	}
	topics, err := service.Topics(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, t := range topics {
		fmt.Println(t.Name, "has", len(t.Partitions), "partitions")
	}
	// Output: orders has 4 partitions
}
