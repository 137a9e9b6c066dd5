package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// systems has what a reader must know of each to judge a ratio.
var systems = []struct {
	system                   system
	name, module, durability string
}{
	{ours, "Streambed", "", "Default options: every commit is synced before it is acknowledged or read"},
	{plainFile, "Plain file", "", "`fdatasync` after each MiB. For latency, after one record that overwrites a preallocated file in place"},
	{tidwall, "tidwall/wal", "github.com/tidwall/wal", "`fsync` after each write, or each batch of 1 MiB"},
	{bbolt, "bbolt", "go.etcd.io/bbolt", "Every `Batch` is synced"},
	{jetStream, "NATS JetStream", "github.com/nats-io/nats-server/v2", "Unsynced: acknowledged before it is written. Synced: `fsync` after each message, and after each acknowledgement in a work queue. Other streams confirm an acknowledgement from memory, and sync every 100 ms"},
	{riverQueue, "River on SQLite", "github.com/riverqueue/river", "Every commit is synced. A worker goes on before its job's completion is committed, in a batch"},
	{kFake, "kfake", "github.com/twmb/franz-go/pkg/kfake", "Written to files, and synced only where the row says so"},
	{kafka, "Apache Kafka and Kafka Streams", "", "`acks=all` on one node: acknowledged from the page cache, not synced. Streams runs `exactly_once_v2`"},
	{flink, "Apache Flink", "", "State in RocksDB, with an exactly-once checkpoint every 10 s and at the end"},
}

func (res *results) noteVersions() {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return
	}
	for _, s := range systems {
		for _, module := range build.Deps {
			if module.Path == s.module {
				res.Versions[s.system] = module.Version
			}
		}
	}
}

// machines names all that the samples were measured on, which is one unless the run was done in parts.
func (res *results) machines() string {
	names := map[string]bool{}
	for _, row := range res.Rows {
		for _, s := range row {
			if s.Machine != "" {
				names[s.Machine] = true
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), "; and on ")
}

// setting returns the hardware, and each system's version and durability, as Markdown.
func (res *results) setting() string {
	var b strings.Builder
	fewest := 0
	for _, row := range res.Rows {
		for _, s := range row {
			if n := len(s.Samples); n > 0 && (fewest == 0 || n < fewest) {
				fewest = n
			}
		}
	}
	fmt.Fprintf(&b, "\nMeasured on %s. Each figure is a median of at least %d.\n", res.machines(), fewest)
	if res.hasNexmark() {
		fmt.Fprintf(&b, "NEXMark had %d events.\n", res.Events)
	}
	if res.Quick {
		b.WriteString("This was a quick run, whose figures mean nothing.\n")
	}
	b.WriteString("\n| System | Version | Durability |\n|---|---|---|\n")
	for _, s := range systems {
		fmt.Fprintf(&b, "| %s | %s | %s |\n", s.name, res.Versions[s.system], s.durability)
	}
	return b.String()
}

func describeMachine(dataDir string) (string, error) {
	processor, err := procField("/proc/cpuinfo", "model name")
	if err != nil { // as on ARM
		processor = runtime.GOARCH
	}
	mib, memoryErr := procMiB("/proc/meminfo", "MemTotal")
	disk, diskErr := fileSystemOf(dataDir)
	return fmt.Sprintf("%d cores of %s, %.0f GiB of memory, Linux, %s, %s", runtime.NumCPU(), processor, mib/1024, disk, runtime.Version()),
		errors.Join(memoryErr, diskErr)
}

// fileSystemOf returns the type of the innermost mount that holds dir.
func fileSystemOf(dir string) (kind string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	mounts, err := os.ReadFile("/proc/mounts")
	longest := 0
	for mount := range strings.Lines(string(mounts)) {
		fields := strings.Fields(mount)
		if at := strings.TrimSuffix(fields[1], "/") + "/"; strings.HasPrefix(dir+"/", at) && len(at) >= longest {
			longest = len(at)
			kind = fields[2]
		}
	}
	return kind, err
}
