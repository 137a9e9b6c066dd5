package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// built returns the directory of a new database that holds a fixture.
func built(t *testing.T, build func(context.Context, *streambed.DB) error) string {
	t.Helper()
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	expect.OK(t, errors.Join(build(t.Context(), db), db.Close()))
	return dir
}

// hasOffsets reports whether group g has committed any. The database must be free.
func hasOffsets(t *testing.T, dir string) bool {
	t.Helper()
	db, err := streambed.Open(dir, &streambed.Options{ReadOnly: true})
	expect.OK(t, err)
	defer db.Close()
	_, err = db.DescribeGroup("g")
	return !errors.Is(err, streambed.ErrNotFound)
}

// An interrupter takes all that is written, but interrupts the writer.
type interrupter struct {
	bytes.Buffer
	interrupt func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	w.interrupt()
	return w.Buffer.Write(p)
}

func TestAnInterruptedGroupGoesOnWithoutLossOrRepeat(t *testing.T) {
	dir := built(t, buildNumbers)
	args := []string{"consume", "numbers", "--group", "g", "--dir", dir}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out := &interrupter{interrupt: interrupt}
	messages := new(strings.Builder)
	c := &cli{stdout: out, stderr: messages}
	if code := c.run(ctx, args); code != exitInterrupted || messages.String() != "streambed: interrupted\n" {
		t.Fatalf("the first run ended with %d: %s", code, messages)
	}
	if code := c.run(t.Context(), args); code != exitOK {
		t.Fatalf("the second run ended with %d: %s", code, messages)
	}
	lines := strings.Fields(out.String())
	seen := map[string]bool{}
	for _, line := range lines {
		seen[line] = true
	}
	if len(lines) != 50_000 || len(seen) != len(lines) {
		t.Errorf("the runs printed %d lines, %d of them distinct; want 50000", len(lines), len(seen))
	}
}

// An unsyncedFile fails to sync, and notes how large it was then.
type unsyncedFile struct {
	*os.File
	size int64
}

func (f *unsyncedFile) Sync() error {
	f.size, _ = f.Seek(0, io.SeekCurrent)
	return errors.New("the disk is gone")
}

func TestAGroupCommitsOnlyOnceItsFileIsSynced(t *testing.T) {
	dir := built(t, buildLetters)
	args := []string{"consume", "letters", "--group", "g", "--dir", dir}
	file, err := os.Create(filepath.Join(t.TempDir(), "out.txt"))
	expect.OK(t, err)
	defer file.Close()

	out := &unsyncedFile{File: file}
	messages := new(strings.Builder)
	code := (&cli{stdout: out, stderr: messages}).run(t.Context(), args)
	if code != exitFailed || !strings.Contains(messages.String(), "the disk is gone") || out.size != 12 || hasOffsets(t, dir) {
		t.Fatalf("with a sync that failed at %d bytes, it ended with %d: %s", out.size, code, messages)
	}
	code = (&cli{stdout: file, stderr: messages}).run(t.Context(), args)
	if code != exitOK || !hasOffsets(t, dir) {
		t.Fatalf("with a sound file, it ended with %d: %s", code, messages)
	}
}

// A fillingFile has room for only so many more bytes.
type fillingFile struct {
	*os.File
	room int
}

func (f *fillingFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p[:min(len(p), f.room)])
	f.room -= n
	if n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestAGroupNeverJoinsARecordToHalfALine(t *testing.T) {
	dir := built(t, buildNumbers)
	path := filepath.Join(t.TempDir(), "out.txt")
	args := []string{"consume", "numbers", "--group", "g", "--dir", dir}
	file, err := os.Create(path)
	expect.OK(t, err)
	defer file.Close()
	messages := new(strings.Builder)
	code := (&cli{stdout: &fillingFile{file, 100_001}, stderr: messages}).run(t.Context(), args)
	text, err := os.ReadFile(path)
	expect.OK(t, err)
	if code != exitFailed || !bytes.HasSuffix(text, []byte("\n")) || hasOffsets(t, dir) {
		t.Fatalf("on a full disk it ended with %d, after %q: %s", code, text[max(0, len(text)-20):], messages)
	}

	_, err = file.WriteString("12") // as a power cut may leave it
	expect.OK(t, err)
	code = (&cli{stdout: file, stderr: messages}).run(t.Context(), args)
	if code != exitFailed || !strings.Contains(messages.String(), "ends in the middle of a line") || hasOffsets(t, dir) {
		t.Fatalf("after half a line it ended with %d: %s", code, messages)
	}
}

// A stalled output interrupts its writer, and takes nothing until the test ends.
type stalled struct {
	t         *testing.T
	interrupt func()
}

func (w stalled) Write([]byte) (int, error) {
	w.interrupt()
	select {
	case <-w.t.Context().Done():
	case <-time.After(20 * time.Second):
		w.t.Error("the command is still waiting for its output")
	}
	return 0, io.ErrShortWrite
}

func TestAnInterruptionEndsACommandWhoseOutputHasStalled(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"consume letters --group g", "consume letters", "stats --json", "topic list"} {
		t.Run(command, func(t *testing.T) {
			dir := built(t, buildLetters)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			c := &cli{stdout: stalled{t, interrupt}, stderr: stalled{t, interrupt}}
			if code := c.run(ctx, append(strings.Fields(command), "--dir", dir)); code != exitInterrupted || hasOffsets(t, dir) {
				t.Errorf("it ended with %d, or committed", code)
			}
		})
	}
}

// An interruptingPipe has room for all that is written, but interrupts the writer.
type interruptingPipe struct {
	*os.File
	interrupt func()
}

func (w interruptingPipe) Write(p []byte) (int, error) {
	w.interrupt()
	return len(p), nil
}

// Ctrl-C ends the reader too, with lines still in the pipe.
func TestAnInterruptedGroupCommitsNothingThatWentIntoAPipe(t *testing.T) {
	dir := built(t, buildLetters)
	r, w, err := os.Pipe()
	expect.OK(t, err)
	defer r.Close()
	defer w.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	messages := new(strings.Builder)
	c := &cli{stdout: interruptingPipe{w, interrupt}, stderr: messages}
	code := c.run(ctx, []string{"consume", "letters", "--group", "g", "--count", "6", "--dir", dir})
	if code != exitInterrupted || hasOffsets(t, dir) {
		t.Errorf("it ended with %d, or committed: %s", code, messages)
	}
}

func TestOnlyTheOutputsClosedPipeIsNoFailure(t *testing.T) {
	if isClosedPipe(os.NewSyscallError("write to a broker", syscall.EPIPE)) {
		t.Error("a broken connection passes for a reader that has had enough")
	}
}

func TestManyPartitionsAreMergedInOneOrder(t *testing.T) {
	var out, messages strings.Builder
	c := &cli{stdout: &out, stderr: &messages}
	code := c.run(t.Context(), []string{"consume", "numbers", "--dir", built(t, buildNumbers)})
	lines := strings.Fields(out.String())
	if code != exitOK || len(lines) != 50_000 {
		t.Fatalf("it printed %d lines and ended with %d: %s", len(lines), code, &messages)
	}
	for i, line := range lines {
		if line != itoa(i) {
			t.Fatalf("line %d is %s", i, line)
		}
	}
}
