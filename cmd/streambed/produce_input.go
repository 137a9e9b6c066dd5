package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
)

// A loadInput is the file or stream that produce reads, and its present record.
type loadInput struct {
	name   string
	opts   load.Options
	stream io.Reader
	file   *os.File // nil for standard input
	// isFile says that it is a regular file, which can be read again.
	isFile bool
	size   int64
	read   atomic.Int64

	reader *load.Reader
	record load.Record
	err    error // in place of a record
}

func (c *cli) openInput(path string, opts load.Options) (*loadInput, error) {
	opts.Note, opts.Live = c.noteOnce(), true
	in := &loadInput{name: "standard input", opts: opts, stream: c.stdin}
	if path == "-" {
		if isTerminal(c.stdin) {
			c.say("Type one record a line, and end with Ctrl-D (Ctrl-Z on Windows).")
		}
		return in, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory; name a file in it", path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	in.name, in.stream, in.file, in.isFile, in.size = path, file, file, info.Mode().IsRegular(), info.Size()
	in.opts.Name, in.opts.Live = path, !in.isFile
	return in, nil
}

// noteOnce returns a function that prints the first few messages that differ.
func (c *cli) noteOnce() func(string) {
	const most = 10
	var mu sync.Mutex
	said := map[string]bool{}
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if !said[message] && len(said) < most {
			said[message] = true
			c.say("Note: %s.", message)
		}
	}
}

// start reads the first record, if there is one. A file can be started again.
func (in *loadInput) start(ctx context.Context) (err error) {
	if in.reader != nil {
		in.reader.Close()
	}
	source := in.stream
	if in.isFile { // an earlier reader may still be reading ahead, so each has its own place
		source = io.NewSectionReader(in.file, 0, math.MaxInt64)
	}
	in.read.Store(0)
	if in.reader, err = load.Open(ctx, countingReader{source, &in.read}, in.opts); err != nil {
		return err
	}
	if in.advance(); in.atEnd() {
		return nil
	}
	return in.err
}

func (in *loadInput) advance() { in.record, in.err = in.reader.Next() }

func (in *loadInput) atEnd() bool { return errors.Is(in.err, io.EOF) }

// share says how much has been read.
func (in *loadInput) share() string {
	if in.isFile && in.size > 0 {
		return itoa(min(100*in.read.Load()/in.size, 100)) + "%"
	}
	return formatSize(in.read.Load())
}

func (in *loadInput) close() {
	if in.reader != nil {
		in.reader.Close()
	}
	if in.file != nil {
		_ = in.file.Close() // it was only read
	}
}

type countingReader struct {
	io.Reader
	bytes *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes.Add(int64(n))
	return n, err
}
