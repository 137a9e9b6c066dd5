// Bank is an event-sourced HTTP service. An account is the history of its key,
// its ETag is that key's version, and a transfer is one transaction. It has no
// authentication, so it listens on the loopback interface.
//
//	go run ./examples/bank
//
//	curl -X PUT 127.0.0.1:8080/accounts/ada -d '{"owner": "ada@example.com"}'
//	curl -X PUT 127.0.0.1:8080/accounts/bob -d '{"owner": "not an address"}'
//	curl -i 127.0.0.1:8080/accounts/ada/deposits -d '{"cents": 500}'
//	curl 127.0.0.1:8080/accounts/ada/transfers -d '{"cents": 200, "to": "bob"}'
//	curl 127.0.0.1:8080/accounts/ada/withdrawals -d '{"cents": 1}' -H 'If-Match: "1"'   # 412
//	curl 127.0.0.1:8080/accounts/ada/statement
//	curl 127.0.0.1:8080/dead-letters   # bob's mail, after a few seconds
//
// The command works on its database while it runs:
//
//	go run ./cmd/streambed consume account-events --follow --dir data/bank
//	go run ./cmd/streambed group redrive courier --dir data/bank
//
// Read account.go for the rules, bank.go for the event store and outbox.go for
// the worker.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"net/mail"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the address to listen on")
	dir := flag.String("dir", "data/bank", "the database's directory")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log.Printf("listening on http://%s", listener.Addr())
	if err := run(ctx, listener, *dir, printNotice); err != nil {
		log.Fatal(err)
	}
}

// printNotice stands in for a mail server.
func printNotice(_ context.Context, n Notice) error {
	address, err := mail.ParseAddress(n.To)
	if err == nil {
		log.Printf("mail to %s: %q", address, n.Text)
	}
	return err
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, listener net.Listener, dir string, deliver func(context.Context, Notice) error) error {
	db, err := streambed.Open(dir, nil)
	if err != nil {
		return err
	}
	if _, err := admin.Listen(db); err != nil { // lets the streambed command in, until db is closed
		return errors.Join(err, db.Close())
	}
	server := &http.Server{Handler: Bank{db}.Handler(), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return except(http.ErrServerClosed, server.Serve(listener)) })
	tasks.Go(func() error { return except(context.Canceled, RunCourier(ctx, db, deliver)) })
	tasks.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.Background())
	})
	return errors.Join(tasks.Wait(), db.Close())
}

func except(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
