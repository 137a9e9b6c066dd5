//go:build linux

package child

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds each wait, so that a fault fails its test with what the programs said.
const Patience = 2 * time.Minute

// A Process is a running program. Its two outputs are kept as one.
type Process struct {
	// Input is its standard input.
	Input io.Writer

	cmd    *exec.Cmd
	ended  chan struct{}
	output output
	read   int // how much of the output Await has passed
}

type output struct {
	sync.Mutex
	text  strings.Builder
	grown chan struct{}
}

func (o *output) Write(b []byte) (int, error) {
	o.Lock()
	defer o.Unlock()
	select {
	case o.grown <- struct{}{}:
	default:
	}
	return o.text.Write(b)
}

// Command returns a command that the kernel kills if this process dies first.
func Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Start runs a program until the test ends. If that fails, it logs the end of the output.
func Start(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: Command(name, args...), ended: make(chan struct{}), output: output{grown: make(chan struct{}, 1)}}
	p.cmd.Stdout = &p.output
	p.cmd.Stderr = &p.output
	var err error
	if p.Input, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // Wait reports the status
	}()
	t.Cleanup(func() {
		p.Kill()
		if said := p.Output(); t.Failed() && said != "" {
			t.Logf("%s said:\n%s", filepath.Base(name), Tail(said))
		}
	})
	return p
}

// Tail returns as much of the end of an output as is worth logging.
func Tail(text string) string { return text[max(0, len(text)-4000):] }

// Output returns all that the program has written so far.
func (p *Process) Output() string {
	p.output.Lock()
	defer p.output.Unlock()
	return p.output.text.String()
}

// Await waits for the program to write marker, and returns what it wrote between the
// last call's marker and this one.
func (p *Process) Await(t testing.TB, marker string) string {
	t.Helper()
	for timeout, ended := time.After(Patience), false; ; {
		if before, _, ok := strings.Cut(p.Output()[p.read:], marker); ok {
			p.read += len(before) + len(marker)
			return before
		}
		if ended {
			t.Fatalf("the program ended without writing %q", marker)
		}
		select {
		case <-p.output.grown:
		case <-p.ended:
			ended = true
		case <-timeout:
			t.Fatalf("the program did not write %q", marker)
		}
	}
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL, and returns once the program has ended. Any goroutine may call it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Killed is the status of a program that a signal ended.
const Killed = -1

// Wait returns the program's exit status.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		t.Fatal("the program did not end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Until polls for something that another process gives no sign of.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for timeout := time.After(Patience); !holds(); {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-timeout:
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
