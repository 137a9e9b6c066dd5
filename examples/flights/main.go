// Flights joins flights to the airports that they leave from. It prints each
// state's flights and total delay, busiest first, and then the five busiest days
// that any airport had.
//
//	go run ./examples/flights FLIGHTS.json AIRPORTS.csv           # in memory
//	go run ./examples/flights -dir DIR FLIGHTS.json AIRPORTS.csv  # keep the database
//	go run ./examples/flights -dir DIR                            # print its tables again
//
// FLIGHTS.json is an array of objects with a date, a delay in minutes and an
// origin. AIRPORTS.csv has the columns iata and state. There are made-up samples
// in testdata. Real ones are flights-20k.json, from the US Bureau of
// Transportation Statistics, and airports.csv, from the US Federal Aviation
// Administration, both in the vega-datasets collection.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

const usage = `usage: flights [-dir DIR] FLIGHTS.json AIRPORTS.csv   load, keep in DIR if given, and report
       flights -dir DIR                               report on what DIR holds`

func main() {
	err := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(usage)
	case err != nil:
		fmt.Fprintln(os.Stderr, "flights:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, warnings io.Writer) (err error) {
	dir, files, err := parseArgs(args)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, usage)
	}

	// Open creates a database, so whatever can be refused is refused before it.
	var in *input
	if len(files) > 0 {
		in, err = readInput(files[0], files[1])
	} else {
		err = requireDatabase(dir)
	}
	if err != nil {
		return err
	}
	db, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	loaded, err := hasFlights(db)
	switch {
	case err != nil:
		return err
	case loaded && in != nil:
		return fmt.Errorf("%s already holds flights, and a second load could count them twice; "+
			"leave out the files to see its figures, or use another directory", dir)
	case !loaded && in == nil:
		return nothingLoaded(dir)
	case !loaded:
		if err := load(ctx, db, in); err != nil {
			return err
		}
	}

	// The application goes on from where it stopped, so after a finished run
	// CatchUp has nothing to do.
	t := streams.New("flights")
	tables := declare(t)
	app, err := streams.Start(ctx, db, t, nil)
	if err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}
	return app.View(func(v *streams.View) error { return tables.report(v, out, warnings) })
}

func open(dir string) (*streambed.DB, error) {
	if dir == "" {
		return streambed.OpenMemory(nil)
	}
	return streambed.Open(dir, nil)
}

// requireDatabase looks with a read-only open, which creates nothing. The report
// cannot use that one, as a running application commits.
func requireDatabase(dir string) error {
	db, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
	if errors.Is(err, streambed.ErrNotFound) {
		return nothingLoaded(dir)
	}
	if err != nil {
		return err
	}
	return db.Close()
}

func nothingLoaded(dir string) error {
	return fmt.Errorf("%s holds no flights; load some with -dir %[1]s FLIGHTS.json AIRPORTS.csv", dir)
}

// parseArgs takes -dir before, between or after the file names.
func parseArgs(args []string) (dir string, files []string, err error) {
	flags := flag.NewFlagSet("flights", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("dir", "", func(value string) error {
		dir = value
		if dir == "" {
			return errors.New("name a directory")
		}
		return nil
	})
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return "", nil, err
		}
		args = flags.Args()
		if len(args) > 0 {
			files = append(files, args[0])
			args = args[1:]
		}
	}
	if len(files) != 2 && (len(files) != 0 || dir == "") {
		return "", nil, fmt.Errorf("want two files, got %d", len(files))
	}
	return dir, files, nil
}
