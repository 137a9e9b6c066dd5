package partition

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestHashAgreesWithKafka(t *testing.T) {
	data, err := os.ReadFile("testdata/partitioner.json")
	expect.OK(t, err)
	var file struct {
		Keys []struct {
			Hex        string
			Murmur2    int32
			Partitions map[int]int
		}
	}
	if err := json.Unmarshal(data, &file); err != nil || len(file.Keys) == 0 {
		t.Fatalf("read %d keys: %v", len(file.Keys), err)
	}
	for _, want := range file.Keys {
		key, err := hex.DecodeString(want.Hex)
		if err != nil || len(want.Partitions) == 0 {
			t.Fatalf("bad case %+v: %v", want, err)
		}
		if got := int32(murmur2(key)); got != want.Murmur2 {
			t.Errorf("murmur2(%x) = %d, want %d", key, got, want.Murmur2)
		}
		for n, p := range want.Partitions {
			if got := Hash(key, n); got != p {
				t.Errorf("Hash(%x, %d) = %d, want %d", key, n, got, p)
			}
		}
	}
}

func TestHashOverTwoPartitions(t *testing.T) {
	var first []int
	for i := range 10 {
		if Hash(fmt.Appendf(nil, "key%d", i), 2) == 0 {
			first = append(first, i)
		}
	}
	if want := []int{0, 1, 6}; !slices.Equal(first, want) {
		t.Errorf("partition 0 got keys %v, want %v", first, want)
	}
}

func TestFuncs(t *testing.T) {
	key := []byte("a key")
	for name, f := range map[string]Func{"Hash": Hash, "RoundRobin": RoundRobin()} {
		for _, n := range []int{1, 0, -1} {
			if got := f(key, n); got != 0 {
				t.Errorf("%s over %d partitions = %d, want 0", name, n, got)
			}
		}
		if n := testing.AllocsPerRun(10, func() { f(key, 12) }); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func TestRoundRobinIsEvenUnderConcurrency(t *testing.T) {
	next := RoundRobin()
	var counts [3]atomic.Int64
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			for range 1000 {
				counts[next(nil, len(counts))].Add(1)
			}
		})
	}
	wg.Wait()
	for p := range counts {
		if got := counts[p].Load(); got != 2000 {
			t.Errorf("partition %d had %d turns, want 2000", p, got)
		}
	}
}

func TestChoice(t *testing.T) {
	if At(0) == (Choice{}) {
		t.Error("At(0) equals the zero Choice")
	}
	// A negative choice must reach the writer, to be refused there.
	for _, want := range []int{0, 7, -1} {
		if n, ok := At(want).Get(); n != want || !ok {
			t.Errorf("At(%d).Get() = %d, %v", want, n, ok)
		}
	}
}
