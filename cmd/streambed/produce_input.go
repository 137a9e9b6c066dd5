package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/internal/ground/render"
)

// A loadInput is the file or stream that produce reads, and its present record.
type loadInput struct {
	name   string
	opts   load.Options
	stream io.Reader
	file   *os.File // nil for standard input
	// isFile says that it is a regular file, which can be read again.
	isFile bool
	// path is that file's absolute path, without links.
	path string
	info os.FileInfo
	read atomic.Int64

	reader *load.Reader
	record load.Record
	err    error // in place of a record
	// tally covers the records that pass has moved over since the start.
	tally loadTally
}

func (c *cli) openInput(path string, opts load.Options) (*loadInput, error) {
	opts.Note = c.noteOnce()
	opts.Live = true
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
	in.name = path
	in.stream = file
	in.file = file
	in.info = info
	in.isFile = info.Mode().IsRegular()
	in.opts.Name = path
	in.opts.Live = !in.isFile
	if !in.isFile {
		return in, nil
	}
	// An earlier reader may still be reading ahead, so each has its own place.
	in.opts.Reopen = func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	if in.path, err = realPath(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return in, nil
}

// realPath gives every spelling of a file's path one form.
func realPath(path string) (string, error) {
	whole := path
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		whole = dir + string(filepath.Separator) + path // Join would take ".." back over a link
	}
	if resolved, err := filepath.EvalSymlinks(whole); err == nil {
		return resolved, nil
	}
	return filepath.Abs(path) // as for /dev/stdin, where that is a file that has been removed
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
	if in.isFile {
		source = in.opts.Reopen()
	}
	in.tally = loadTally{}
	in.read.Store(0)
	if in.reader, err = load.Open(ctx, countingReader{source, &in.read}, in.opts); err != nil {
		return err
	}
	in.advance()
	if in.atEnd() {
		return nil
	}
	return in.err
}

func (in *loadInput) advance() { in.record, in.err = in.reader.Next() }

func (in *loadInput) atEnd() bool { return errors.Is(in.err, io.EOF) }

// pass adds the present record to the tally, and reads the next.
func (in *loadInput) pass() {
	in.tally.add(in.record)
	in.advance()
}

// passTo reads on until the tally has count records, or the input ends or fails.
func (in *loadInput) passTo(count int64) {
	for in.err == nil && in.tally.count < count {
		in.pass()
	}
}

// A lastRecord is what the input has in the place of a load's last record.
type lastRecord struct {
	before loadMark
	line   int
	text   []byte
}

// passLast is passTo for a count above the tally's. It returns the last record, if there are so many.
func (in *loadInput) passLast(count int64) lastRecord {
	in.passTo(count - 1)
	last := lastRecord{before: in.tally.mark(), line: in.record.Line, text: bytes.Clone(bytes.TrimRight(in.record.Text, "\r\n"))}
	in.passTo(count)
	return last
}

// optionsSum is a checksum of all that decides which records the input's bytes give.
func (in *loadInput) optionsSum() uint32 {
	o := in.opts
	return sumOf(fmt.Appendf(nil, "%q %q %d %d %d %t",
		[]string{string(in.reader.Format()), o.Encoding, o.Array, o.Key, o.Time, o.TimeFormat, o.Zone.String(), o.Quotes, o.Totals},
		o.Columns, o.Comment, o.Delimiter, o.HeaderLine, o.PadRows)).Sum
}

// skipLoaded is passTo for records that the topic is said to have, which must be there.
func (in *loadInput) skipLoaded(count int64) error {
	in.passTo(count)
	switch {
	case in.tally.count == count:
		return nil
	case in.atEnd():
		return fmt.Errorf("--resume-after is %d, but it has only %s", count, counted(in.tally.count, "record"))
	}
	return in.err
}

// mark returns the mark of a load that has come this far.
func (in *loadInput) mark() loadMark {
	if in.atEnd() {
		return in.tally.mark() | markEnded
	}
	return in.tally.mark()
}

// share says how much has been read.
func (in *loadInput) share() string {
	if in.isFile && in.info.Size() > 0 {
		return itoa(min(100*in.read.Load()/in.info.Size(), 100)) + "%"
	}
	return render.Size(in.read.Load())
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
