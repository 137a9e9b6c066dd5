//go:build linux

package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

func TestAnInterruptedLoadGivesUpOnAStalledProgram(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	follower := p.start("consume t --follow --offset 1 --count 1", nil)
	input, typing := io.Pipe()
	defer typing.Close()
	load := p.start("produce t --format lines", input)
	_, err := io.WriteString(typing, "b\n")
	expect.OK(t, err)
	follower.expectLines("b")

	stalled := make(chan struct{})
	resume := make(chan struct{})
	defer close(resume)
	go func() {
		_ = access.Engine(p.db).Store().Commit(t.Context(), store.Funcs{OnCheck: func(*store.Writer) error {
			close(stalled)
			<-resume
			return nil
		}})
	}()
	<-stalled
	// The load reads on only after it has taken the line before.
	for _, text := range []string{"c\n", "d", "d"} {
		_, err = io.WriteString(typing, text)
		expect.OK(t, err)
	}
	load.interrupt()
	load.expectEnd(exitInterrupted, "Up to 1 record from line 2 on may have been loaded too")
}

func TestAStoppedProgramDoesNotHangACommandSilently(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "") // the test's own is too long for a socket
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, os.RemoveAll(dir)) })
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer db.Close()
	expect.OK(t, os.Mkdir(filepath.Join(dir, ".admin"), 0o700))
	neverAccepts, err := net.Listen("unix", filepath.Join(dir, ".admin", "socket"))
	expect.OK(t, err)
	defer neverAccepts.Close()

	completion := &cli{stdout: io.Discard, stderr: io.Discard}
	expect.Equal(t, completion.run(t.Context(), []string{"__complete", "consume", "--dir", dir, ""}), exitOK)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	messages, stderr := io.Pipe()
	code := make(chan int)
	go func() {
		code <- (&cli{stdout: io.Discard, stderr: stderr}).run(ctx, []string{"topic", "list", "--dir", dir})
	}()
	line, err := bufio.NewReader(messages).ReadString('\n')
	expect.OK(t, err)
	expect.Equal(t, strings.HasPrefix(line, "Waiting for the program"), true, line)
	expect.OK(t, messages.Close())
	interrupt()
	expect.Equal(t, <-code, exitInterrupted)
}

func TestAFollowerOfAQuietTopicEndsWithItsReader(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), nil)
	p.write("t", "a")
	output, stdout, err := os.Pipe()
	expect.OK(t, err)
	defer stdout.Close()
	go func() {
		_, _ = bufio.NewReader(output).ReadString('\n')
		_ = output.Close()
	}()
	c := &cli{stdout: stdout, stderr: io.Discard}
	expect.Equal(t, c.run(t.Context(), []string{"consume", "t", "--follow", "--dir", p.dir}), exitOK)
}
