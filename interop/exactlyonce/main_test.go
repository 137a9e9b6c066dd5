//go:build linux

package exactlyonce

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed/interop/internal/child"
)

var (
	long   = flag.Bool("long", false, "run Flink too, and every fault")
	rounds = flag.Int("rounds", 3, "how often -long applies each fault")
	seed   = flag.Uint64("seed", 1, "chooses the order and the moments of the faults")
)

// command is the path of the streambed command.
var command string

// TestMain is also the main function of the franz-go loop, which must be a process to be killed.
func TestMain(m *testing.M) {
	run := func() error { return buildAndRun(m) }
	if len(os.Args) > 1 && os.Args[1] == "loop" {
		run = func() error { return franzLoop(os.Args[2], os.Args[3], os.Args[4]) }
	}
	if err := run(); err != nil {
		fmt.Println(failed, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "exactlyonce")
	if err != nil {
		return err
	}
	command = filepath.Join(dir, "streambed")
	build := child.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", command, "./cmd/streambed")
	build.Dir = filepath.Join("..", "..")
	if said, err := build.CombinedOutput(); err != nil {
		_ = os.RemoveAll(dir) // the build's error matters more
		return fmt.Errorf("go build: %w\n%s", err, said)
	}
	m.Run() // the process exits with its status once TestMain returns
	return os.RemoveAll(dir)
}

func onlyIfLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("runs with -long")
	}
}
