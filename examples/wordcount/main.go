// Wordcount counts the words of files, or of standard input. It prints word,count
// lines, most frequent first.
//
//	go run ./examples/wordcount README.md docs/*.md
//	echo 'to be or not to be' | go run ./examples/wordcount
//
// A word is a run of letters and digits, in lower case. Text is UTF-8, or UTF-16
// with a byte-order mark, and its lines have any length. The name - stands for
// standard input.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streams"
)

func main() {
	flag.Usage = func() { fmt.Fprintln(os.Stderr, "usage: wordcount [FILE...]") }
	flag.Parse()
	if err := run(context.Background(), flag.Args(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "wordcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, files []string, stdin io.Reader, out io.Writer) (err error) {
	db, err := streambed.OpenMemory(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }() // closes the producer and the application too

	t := streams.New("wordcount")
	counts := countWords(t)
	app, err := streams.Start(ctx, db, t, nil)
	if err != nil {
		return err
	}

	p, err := producer.New(db, passages, nil)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		files = []string{"-"}
	}
	for _, name := range files {
		if err := send(ctx, p, name, stdin); err != nil {
			return err
		}
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}
	return report(app, counts, out)
}

// send enqueues a file's text, which is counted while the rest is still being read.
func send(ctx context.Context, p *producer.Producer[string, string], name string, in io.Reader) error {
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	for passage, err := range readPassages(in) {
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if _, err := p.Enqueue(ctx, streambed.Message[string, string]{Key: name, Value: passage}); err != nil {
			return err
		}
	}
	return nil
}

func report(app *streams.App, counts streams.KTable[string, int64], out io.Writer) error {
	var rows []streams.Row[string, int64]
	for row, err := range counts.All(app) {
		if err != nil {
			return err
		}
		rows = append(rows, row)
	}
	// Stable, so that ties stay in the order of their words.
	slices.SortStableFunc(rows, func(a, b streams.Row[string, int64]) int { return cmp.Compare(b.Value, a.Value) })

	w := bufio.NewWriter(out)
	for _, row := range rows {
		fmt.Fprintf(w, "%s,%d\n", row.Key, row.Value)
	}
	return w.Flush()
}
