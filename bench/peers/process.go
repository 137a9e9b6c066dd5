package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A child is a process that answers jobs. It ends with its context, when it is killed,
// and, should this process die first, by the kernel's hand.
type child struct {
	cmd     *exec.Cmd
	jobs    *json.Encoder
	answers *json.Decoder
	stderr  bytes.Buffer
	started time.Time // zero once it has had a job
}

func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func startGoChild(ctx context.Context) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := command(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	return startChild(cmd)
}

// startAlone starts the program in alone/, which it first builds into dir if need be.
func startAlone(ctx context.Context, dir string) (*child, error) {
	program := filepath.Join(dir, "alone")
	if _, err := os.Stat(program); err != nil {
		if _, err := output(ctx, "go", "build", "-buildvcs=false", "-o", program, "./alone"); err != nil {
			return nil, fmt.Errorf("this row must be run from bench/peers: %w", err)
		}
		settleDisk()
	}
	return startChild(command(ctx, program))
}

func startChild(cmd *exec.Cmd) (*child, error) {
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, jobs: json.NewEncoder(in), answers: json.NewDecoder(out), started: time.Now()}
	cmd.Stderr = &c.stderr
	return c, cmd.Start()
}

// do has the child do a job. After an error the child is gone.
func (c *child) do(j job) (a answer, err error) {
	j.SentMicros = time.Now().UnixMicro()
	if !c.started.IsZero() {
		j.SentMicros = c.started.UnixMicro()
		c.started = time.Time{}
	}
	watchdog := time.AfterFunc(j.timeout(), func() { _ = c.cmd.Process.Kill() })
	if err = c.jobs.Encode(j); err == nil {
		err = c.answers.Decode(&a)
	}
	switch {
	case !watchdog.Stop():
		err = fmt.Errorf("no answer within %v", j.timeout())
	case errors.Is(err, io.EOF):
		err = errors.New("the process ended without an answer")
	case err == nil:
		return a, nil
	}
	c.kill()
	said := c.stderr.Bytes()
	return a, fmt.Errorf("%w\n%s", err, said[max(0, len(said)-4000):])
}

// kill sends SIGKILL and waits. Its errors say only that the child was killed, or was gone already.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// settleDisk writes out what was left in the page cache, so that the next contender
// does not wait behind the last one's writes.
func settleDisk() { syscall.Sync() }
