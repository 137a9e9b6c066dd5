// Orders is an HTTP service whose tables are its database. It has idempotency keys,
// pages, live updates and erasure. It believes the customer's name in the path, so it
// listens on the loopback interface.
//
//	go run ./examples/orders
//
//	curl -N 127.0.0.1:8080/customers/ada/events &
//	curl 127.0.0.1:8080/customers/ada/orders -H 'Idempotency-Key: first' \
//		-d '{"email": "ada@example.com", "product": "tea", "quantity": 2}'   # repeat it: the same order
//	curl '127.0.0.1:8080/customers/ada/orders?limit=10'                     # add &after=NEXT for more
//	curl -X POST 127.0.0.1:8080/customers/ada/orders/ID/cancel
//	curl 127.0.0.1:8080/products/tea
//	curl -X DELETE 127.0.0.1:8080/customers/ada
//
// Read order.go for the data, tables.go for the topology, and then shop.go.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the address to listen on")
	dir := flag.String("dir", "data/orders", "the database's directory")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log.Printf("listening on http://%s", listener.Addr())
	if err := run(ctx, listener, *dir, logMailer{}); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends or a part of the service fails, and then lets the requests under way finish.
func run(ctx context.Context, listener net.Listener, dir string, mailer Mailer) (err error) {
	db, err := streambed.Open(dir, &streambed.Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }() // closes the application too
	shop, err := StartShop(ctx, db, NewTables())
	if err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	server := &http.Server{Handler: shop.Handler(ctx), ReadTimeout: 10 * time.Second}
	tasks.Go(func() error { return failure(ctx, shop.app) })
	tasks.Go(func() error { return except(context.Canceled, SendMail(ctx, db, mailer)) })
	tasks.Go(func() error { return except(http.ErrServerClosed, server.Serve(listener)) })
	tasks.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.Background())
	})
	return tasks.Wait()
}

func except(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// failure returns why an application has stopped, or nil once ctx ends.
func failure(ctx context.Context, app *streams.App) error {
	select {
	case <-app.Done():
		return app.Err()
	case <-ctx.Done():
		return nil
	}
}
