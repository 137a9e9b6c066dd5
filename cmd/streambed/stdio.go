package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"
)

// stallGrace is how long an interrupted command waits for a write to its output.
const stallGrace = 500 * time.Millisecond

// errClosedPipe says that the reader of our output has left, as head does.
var errClosedPipe = errors.New("the output was closed")

func isClosedPipe(err error) bool { return errors.Is(err, errClosedPipe) }

// An osFile is what a standard stream is in a real process: an *os.File.
type osFile interface {
	Fd() uintptr
	Stat() (fs.FileInfo, error)
	Sync() error
}

// fileOf returns the file behind one of the standard streams, if it has one.
func fileOf[S any](stream S) (f osFile, ok bool) {
	if out, wrapped := any(stream).(*interruptible); wrapped {
		f, ok = out.w.(osFile)
	} else {
		f, ok = any(stream).(osFile)
	}
	return f, ok
}

// isTerminal reports whether one of the standard streams is a terminal.
func isTerminal[S any](stream S) bool {
	f, ok := fileOf(stream)
	return ok && term.IsTerminal(int(f.Fd()))
}

// modeOf returns what kind of file a standard stream is. It is irregular if that is not known.
func modeOf[S any](stream S) fs.FileMode {
	if f, ok := fileOf(stream); ok {
		if info, err := f.Stat(); err == nil {
			return info.Mode()
		}
	}
	return fs.ModeIrregular
}

// isPipe reports whether a standard stream leads to another program. Some shells make their pipes of sockets.
func isPipe[S any](stream S) bool { return modeOf(stream)&(fs.ModeNamedPipe|fs.ModeSocket) != 0 }

// syncFile makes what was written to w durable, if w is a regular file.
func syncFile(w io.Writer) error {
	if f, ok := fileOf(w); ok && modeOf(w).IsRegular() {
		return f.Sync()
	}
	return nil
}

// An interruptible is an output that cannot keep an interrupted command, and its lock on
// the database, waiting. A write to a full pipe or a stopped terminal cannot be cancelled,
// so it is left behind on a goroutine of its own.
type interruptible struct {
	ctx       context.Context
	w         io.Writer
	abandoned atomic.Bool
}

func newOutput(ctx context.Context, w io.Writer) io.Writer {
	if modeOf(w).IsRegular() { // it has no reader to wait for
		return w
	}
	return &interruptible{ctx: ctx, w: w}
}

func (out *interruptible) Write(p []byte) (int, error) {
	if out.abandoned.Load() {
		return 0, out.ctx.Err()
	}
	var (
		n   int
		err error
	)
	done := make(chan struct{})
	own := bytes.Clone(p)
	go func() {
		defer close(done)
		n, err = out.w.Write(own)
	}()
	if !out.await(done) {
		out.abandoned.Store(true)
		return 0, out.ctx.Err()
	}
	if isBrokenPipe(err) {
		return n, errClosedPipe
	}
	return n, err
}

// await reports whether done was closed in time.
func (out *interruptible) await(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-out.ctx.Done():
	}
	select {
	case <-done:
		return true
	case <-time.After(stallGrace):
		return false
	}
}

func isBrokenPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232)
	if runtime.GOOS == "windows" {
		return errors.Is(err, brokenPipe) || errors.Is(err, noData)
	}
	return errors.Is(err, syscall.EPIPE)
}
