package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

// childDirVariable makes a benchmark its own child, which works on that directory.
const childDirVariable = "STREAMBED_BENCH_CHILD_DIR"

// residentInChild returns a field of the child's status, in bytes. The child reports it,
// for the peak that wait4 gives includes the parent's at the fork.
func residentInChild(b *testing.B, dir, field string) int {
	self, err := os.Executable()
	expect.OK(b, err)
	child := exec.CommandContext(b.Context(), self, "-test.run=^$", "-test.bench=^"+b.Name()+"$", "-test.benchtime=1x",
		"-test.short="+strconv.FormatBool(testing.Short()))
	child.Env = append(os.Environ(), childDirVariable+"="+dir)
	out, err := child.CombinedOutput()
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(out)
	if err != nil || match == nil {
		b.Fatalf("the child failed: %v\n%s", err, out)
	}
	kibibytes, err := strconv.Atoi(string(match[1]))
	expect.OK(b, err)
	return kibibytes << 10
}

func printStatus(b *testing.B) {
	status, err := os.ReadFile("/proc/self/status")
	expect.OK(b, err)
	fmt.Printf("%s", status)
}

// BenchmarkIdleMemory weighs a whole process that has a loaded database open, with a
// producer and a consumer that have passed one record.
func BenchmarkIdleMemory(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("the size is read from Linux's /proc")
	}
	if dir := os.Getenv(childDirVariable); dir != "" {
		db := open(b, dir)
		p, err := producer.New(db, profiles, nil)
		expect.OK(b, err)
		position, err := p.Send(b.Context(), "ada", "idle")
		expect.OK(b, err)
		c, err := consumer.New(db, profiles, &consumer.Options{Start: streambed.AtOffset(position.Offset)})
		expect.OK(b, err)
		_, err = c.Poll(b.Context())
		expect.OK(b, err)
		printStatus(b)
		return
	}
	dir := b.TempDir()
	resident := 0
	loadProfiles(b, dir, 300_000)
	for b.Loop() {
		resident = max(resident, residentInChild(b, dir, "VmRSS"))
	}
	b.ReportMetric(float64(resident)/mebibyte, "resident-MiB")
}
