package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A model is the topology of TestResultsEqualAPlainRecomputation, a record at a time.
type model struct {
	regions map[string]string
	sizes   map[string]int64
	tallies map[string]map[string]int
	windows map[streams.Windowed[string]]int64
	now     int64
	out     []string
}

const windowMillis, graceMillis, retainMillis = 50, 10, 200

func (m *model) emit(kind, key string, value any) {
	m.out = append(m.out, fmt.Sprint(kind, key, "=", value))
}

func (m *model) update(r message) {
	old, had := m.regions[r.Key]
	if r.NoKey {
		return
	}
	delete(m.regions, r.Key)
	if had {
		m.sizes[old]--
		if r.Tombstone || old != r.Value {
			m.emit("size:", old, m.sizes[old])
		}
	}
	if !r.Tombstone {
		m.regions[r.Key] = r.Value
		m.sizes[r.Value]++
		m.emit("size:", r.Value, m.sizes[r.Value])
	}
}

func (m *model) record(r message) {
	region, ok := m.regions[r.Key]
	if r.NoKey || r.Tombstone || r.Value == "v0" || !ok {
		return
	}
	if m.tallies[region] == nil {
		m.tallies[region] = map[string]int{}
	}
	m.tallies[region][r.Value]++
	m.emit("tally:", region, m.tallies[region][r.Value]+len(m.tallies[region]))

	at := r.Time.UnixMilli()
	m.now = max(m.now, at)
	if from := at - at%windowMillis; m.now < from+windowMillis+graceMillis {
		w := streams.Windowed[string]{Key: region, Start: time.UnixMilli(from).UTC(), End: time.UnixMilli(from + windowMillis).UTC()}
		m.windows[w]++
		m.emit("window:", windowName(w), m.windows[w])
	}
	maps.DeleteFunc(m.windows, func(w streams.Windowed[string], _ int64) bool {
		return m.now >= w.End.UnixMilli()+graceMillis+retainMillis
	})
}

// generate returns n records whose times drift upwards from the given one.
func generate(random *rand.Rand, n, partitions int, from int64, values string) (sent []message) {
	for i := range n {
		sent = append(sent, message{
			Key: fmt.Sprint("k", random.IntN(150)), Value: fmt.Sprint(values, random.IntN(20)), To: partition.At(random.IntN(partitions)),
			NoKey: random.IntN(30) == 0, Tombstone: random.IntN(10) == 0, Time: time.UnixMilli(from + int64(i+random.IntN(40))),
		})
	}
	return sent
}

func collect[K comparable, V any](t *testing.T, from streams.State, table streams.KTable[K, V]) map[K]V {
	t.Helper()
	all := map[K]V{}
	for row, err := range table.All(from) {
		expect.OK(t, err)
		all[row.Key] = row.Value
	}
	return all
}

type sale struct{ Region, Item string }

type tally struct {
	Items map[string]int
	Last  string
}

func TestResultsEqualAPlainRecomputation(t *testing.T) {
	orders := topic[string, string]("orders", 1) // which gives the windows a single clock
	customers := topic[string, string]("customers", 3)
	topology := streams.New("app")
	regions := streams.Table(topology, customers)
	sizes := streams.GroupTableBy(regions, byValue).Count("sizes")
	wanted := streams.From(topology, orders).Filter(func(_, v string) bool { return v != "v0" })
	sales := streams.JoinTable(wanted, regions, func(_, item, region string) sale { return sale{region, item} })
	byRegion := streams.GroupBy(sales, func(_ string, s sale) string { return s.Region })
	tallies := streams.Aggregate(byRegion, "tallies", func(_ string, s sale, sum tally) tally {
		sum.Last = s.Item
		if sum.Items == nil {
			sum.Items = map[string]int{}
		}
		sum.Items[s.Item]++
		return sum
	})
	windows := streams.Window(byRegion, streams.Tumbling(windowMillis*time.Millisecond, graceMillis*time.Millisecond)).
		Count("windows", streams.RetainFor(retainMillis*time.Millisecond))
	streams.Map(windows.ToStream(), func(w streams.Windowed[string], n int64) (string, int64) {
		return "window:" + windowName(w), n
	}).To(totals)
	streams.Map(tallies.ToStream(), func(k string, sum tally) (string, int64) {
		return "tally:" + k, int64(sum.Items[sum.Last] + len(sum.Items))
	}).To(totals)
	streams.SelectKey(sizes.ToStream(), func(k string, _ int64) string { return "size:" + k }).To(totals)

	for seed, opts := range []streams.Options{
		{Tasks: 1}, {Tasks: 2}, {Tasks: 7}, {Tasks: 3, MaxRoundRecords: 100}, {Tasks: 2, MaxRoundRecords: 7},
		{Tasks: 4, CacheBytes: 32 << 10}, {Tasks: 3, CacheBytes: 8 << 10}, {Tasks: 2, CacheBytes: 1},
	} {
		t.Run(fmt.Sprintf("%+v", opts), func(t *testing.T) {
			opts.IdleAfter = streams.AtOnce
			db := streambedtest.Open(t)
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			m := &model{
				regions: map[string]string{}, sizes: map[string]int64{},
				tallies: map[string]map[string]int{}, windows: map[streams.Windowed[string]]int64{},
			}
			for run := range int64(2) {
				for phase := range int64(2) {
					sent := generate(random, 200, 3, 0, "r")
					send(t, db, customers, sent...)
					for _, r := range sent {
						m.update(r)
					}
					sent = generate(random, 500, 1, (2*run+phase)*540, "v")
					send(t, db, orders, sent...)
					for _, r := range sent {
						m.record(r)
					}
				}
				app := caughtUp(t, db, topology, &opts)
				expect.Equal(t, collect(t, app, regions), m.regions, "regions")
				expect.Equal(t, collect(t, app, sizes), m.sizes, "sizes")
				expect.Equal(t, collect(t, app, windows), m.windows, "windows")
				items := map[string]map[string]int{}
				for region, sum := range collect(t, app, tallies) {
					items[region] = sum.Items
				}
				expect.Equal(t, items, m.tallies, "tallies")
				expect.OK(t, app.Close())
			}
			got := strings.Fields(written(t, db, totals))
			expect.Equal(t, len(got), len(m.out), "outputs")
			for i, want := range m.out {
				record, _, _ := strings.Cut(got[i], "@")
				expect.Equal(t, record, want, fmt.Sprint("output ", i))
			}
		})
	}
}
