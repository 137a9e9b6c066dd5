// Alone does the jobs of the command above that weigh a whole process. It links Streambed and
// none of the peers, whose packages take memory before any is used.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"
)

// job, answer and digest are the parts of the command's that this program needs.
type (
	job struct {
		Task         string
		Dir, Scratch string
		Records      int
		Limit        time.Duration
	}
	answer struct {
		Sample map[string]float64
		Found  []digest
	}
	digest struct{ Records, Sum int }
)

var tasks = map[string]func(context.Context, job) (answer, error){"idle": idle, "large-table": largeTable}

func main() {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve() error {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	task := tasks[j.Task]
	if task == nil {
		return fmt.Errorf("there is no task %q", j.Task)
	}
	a, err := task(context.Background(), j)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(a)
}

// statusMiB returns one of the process's amounts of memory.
func statusMiB(name string) (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	match := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(err, fmt.Errorf("/proc/self/status has no %s", name))
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib / 1024, err
}
