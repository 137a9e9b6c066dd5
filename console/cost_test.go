package console

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
)

// fill writes count records to the topic t, which go round its partitions and 100 keys. Record n is
// stamped n milliseconds after the epoch. It returns the addresses of the kinds of page, by name.
func (r *rig) fill(count, partitions int) map[string]string {
	r.create("t", streambed.TopicConfig{Partitions: partitions})
	notes := make([]note, 10_000)
	for first := 0; first < count; first += len(notes) {
		for i := range notes {
			n := first + i
			notes[i] = note{Key: strconv.Itoa(n % 100), Value: "the record numbered " + strconv.Itoa(n), To: partition.At(n % partitions)}
			notes[i].Time = epoch.Add(time.Duration(n) * time.Millisecond)
		}
		r.write("t", notes...)
	}
	middle := fmt.Sprint("topic=t&offset=", count/partitions/2)
	return map[string]string{
		"newest": "records?topic=t",
		"oldest": "records?topic=t&order=oldest",
		"older":  strings.Replace(decode[recordsView](r, "records.json?"+middle).Older, ".json", "", 1),
		"offset": "records?" + middle,
		"time":   fmt.Sprint("records?topic=t&time=", epoch.UnixMilli()+int64(count/2)),
		"key":    "records?topic=t&key=7",
		"record": "record?" + middle,
	}
}

// allocations stands for a page's cost: every seek and every batch that is read allocates.
func (r *rig) allocations(address string) float64 {
	return testing.AllocsPerRun(1, func() { r.get(address) })
}

func TestAPageCostsNoMoreInALargerTopic(t *testing.T) {
	small := newRig(t)
	large := newRig(t)
	smallPages := small.fill(10_000, 4)
	for name, address := range large.fill(200_000, 4) {
		few := small.allocations(smallPages[name])
		many := large.allocations(address)
		if many > 1.5*few {
			t.Errorf("the page %q allocates %v times, but %v times in a smaller topic", name, many, few)
		}
	}
}

func TestTheNewestPagesDoNotReadEveryPartition(t *testing.T) {
	const partitions = 10_000
	r := newRig(t)
	newest := r.fill(partitions, partitions)["newest"]
	for _, address := range []string{newest, decode[recordsView](r, "records.json?topic=t").Older} {
		if n := r.allocations(address); n > 4*partitions {
			t.Errorf("%s allocates %v times", address, n)
		}
	}
}

// BenchmarkBrowse shows what a page costs with few and many records, and with many partitions.
func BenchmarkBrowse(b *testing.B) {
	for _, size := range []struct{ records, partitions int }{{10_000, 4}, {10_000_000, 4}, {1_000_000, 10_000}} {
		b.Run(fmt.Sprintf("%d in %d", size.records, size.partitions), func(b *testing.B) {
			db, err := streambed.Open(b.TempDir(), &streambed.Options{Durability: streambed.Buffered})
			expect.OK(b, err)
			defer db.Close()
			r := &rig{t: b, db: db, handler: New(db, nil)}
			pages := r.fill(size.records, size.partitions)
			for _, name := range slices.Sorted(maps.Keys(pages)) {
				b.Run(name, func(b *testing.B) {
					r.t = b
					var times []time.Duration
					for b.Loop() {
						start := time.Now()
						r.get(pages[name])
						times = append(times, time.Since(start))
					}
					slices.Sort(times)
					b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
				})
			}
		})
	}
}
