package main

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/streambed/streambed"
)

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
	dir := t.TempDir()
	db, err := streambed.Open(dir, nil)
	if err == nil {
		err = errors.Join(buildNumbers(t.Context(), db), db.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"consume", "numbers", "--group", "g", "--dir", dir}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out, messages := &interrupter{interrupt: interrupt}, new(strings.Builder)
	c := &cli{stdout: out, stderr: messages}
	if code := c.run(ctx, args); code != exitInterrupted || messages.String() != "streambed: interrupted\n" {
		t.Fatalf("the first run ended with %d: %s", code, messages)
	}
	if code := c.run(t.Context(), args); code != exitOK {
		t.Fatalf("the second run ended with %d: %s", code, messages)
	}
	lines, seen := strings.Fields(out.String()), map[string]bool{}
	for _, line := range lines {
		seen[line] = true
	}
	if len(lines) != 50_000 || len(seen) != len(lines) {
		t.Errorf("the runs printed %d lines, %d of them distinct; want 50000", len(lines), len(seen))
	}
}
