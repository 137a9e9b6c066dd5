package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
)

// generatedHead takes a text that no earlier build had, so that the build cache has no answer.
const generatedHead = `package generated

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streams"
)

const Unique = %q

var Start func(*streambed.DB) *streams.App // uses the imports when no pair does
`

// generatedPair takes a number, and uses one pair of types. The number is in a field's name
// too, because types with the same underlying type would share their compiled code.
const generatedPair = `
type Order%[1]d struct {
	Customer string
	Cents%[1]d int64
}

func Declare%[1]d(t *streams.Topology, in, out streambed.Topic[string, Order%[1]d]) streams.KTable[string, Order%[1]d] {
	paid := streams.From(t, in).Filter(func(_ string, o Order%[1]d) bool { return o.Cents%[1]d > 0 })
	byCustomer := streams.Map(paid, func(_ string, o Order%[1]d) (string, Order%[1]d) { return o.Customer, o })
	totals := streams.Aggregate(byCustomer.GroupByKey(), "totals", func(_ string, o, total Order%[1]d) Order%[1]d {
		total.Cents%[1]d += o.Cents%[1]d
		return total
	})
	totals.ToStream().To(out)
	return totals
}
`

// BenchmarkCompilePair reports the processor time that one more pair of key and value types
// takes to compile, in a topology that reads, filters, maps, aggregates and writes it. That is
// the difference between a package with few pairs and one with many, for each added pair.
func BenchmarkCompilePair(b *testing.B) {
	if runtime.GOOS == "windows" {
		b.Skip("a process's time there leaves out that of its children")
	}
	const limit = 250 * time.Millisecond
	const few = 2
	many, repeats := 12, 2
	if testing.Short() {
		many, repeats = 3, 0
	}
	compilePairs(b, 0) // so that the imports are built
	for b.Loop() {
		small, large := compilePairs(b, few), compilePairs(b, many)
		for range repeats { // Whatever else the machine does can only add time.
			small, large = min(small, compilePairs(b, few)), min(large, compilePairs(b, many))
		}
		each := (large - small) / time.Duration(many-few)
		b.ReportMetric(each.Seconds(), "CPU-s/pair")
		// One added pair is too little to time.
		if each > limit && !testing.Short() {
			b.Errorf("%d pairs took %v and %d took %v, which is %v for each, over the limit of %v", few, small, many, large, each, limit)
		}
	}
}

// compilePairs returns the processor time of the go command and the compilers that it ran.
func compilePairs(b *testing.B, pairs int) time.Duration {
	source := fmt.Appendf(nil, generatedHead, time.Now())
	for i := range pairs {
		source = fmt.Appendf(source, generatedPair, i)
	}
	file := filepath.Join(b.TempDir(), "generated.go")
	expect.OK(b, os.WriteFile(file, source, 0o600))
	// The command runs in this module, which is where it then finds the file's imports.
	build := exec.CommandContext(b.Context(), "go", "build", file)
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("the build failed: %v\n%s", err, out)
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime()
}
