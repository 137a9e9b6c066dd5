// Streambed loads, reads and looks after the data of a Streambed database.
//
//	streambed produce flights flights.csv --dir data --key origin
//	streambed consume flights --dir data --last 10
//	streambed serve --dir data
//
// Data goes to standard output and messages to standard error. Run "streambed
// help" for the commands, or see docs/command-line.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() { os.Exit(runProcess()) }

// runProcess runs the process's command line, and returns the exit code.
func runProcess() int {
	// A write to a closed pipe must fail, not kill: the database is still to be closed.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	c := &cli{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return c.run(ctx, os.Args[1:])
}
