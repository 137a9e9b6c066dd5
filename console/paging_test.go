package console

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
)

// follow returns the numbers that are the values of all pages from one on.
func (r *rig) follow(address string, older bool) (numbers []int) {
	r.t.Helper()
	for address != "" {
		page := decode[recordsView](r, address)
		if older != (page.Order == "newest") {
			slices.Reverse(page.Records)
		}
		for _, record := range page.Records {
			n, err := strconv.Atoi(record.Value.Text)
			expect.OK(r.t, err)
			numbers = append(numbers, n)
		}
		address = page.Newer
		if older {
			address = page.Older
		}
	}
	if older {
		slices.Reverse(numbers)
	}
	return numbers
}

// Record n has the value n and is stamped n seconds in, so the model is a sorted list.
func TestPagingAgreesWithAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t)
			config := streambed.TopicConfig{Partitions: 1 + random.IntN(5), Compact: seed%2 == 0, IndexKeys: seed%3 == 0}
			r.create("t", config)
			written := 0
			for range 12 {
				notes := make([]note, 1+random.IntN(80))
				keys := 1 + random.IntN(2)*random.IntN(200) // one key leaves a long gap
				for i := range notes {
					notes[i] = note{Key: fmt.Sprint("k", random.IntN(keys)), Value: strconv.Itoa(written)}
					notes[i].Time = epoch.Add(time.Duration(written) * time.Second)
					written++
				}
				r.write("t", notes...)
			}
			if config.Compact {
				expect.OK(t, r.db.Compact(t.Context(), "t"))
			}
			info, err := r.db.DescribeTopic("t")
			expect.OK(t, err)
			expect.OK(t, r.db.Trim(t.Context(), "t", streambed.Position{Offset: random.Int64N(info.Partitions[0].End/2 + 1)}))
			info, err = r.db.DescribeTopic("t")
			expect.OK(t, err)

			type stored = streambed.Record[string, string]
			var model []stored
			for p, bounds := range info.Partitions {
				from := streambed.Position{Partition: p, Offset: bounds.Start}
				for record, err := range (streambed.Topic[string, string]{Name: "t"}).Scan(t.Context(), r.db, from) {
					expect.OK(t, err)
					model = append(model, record)
				}
			}
			slices.SortFunc(model, func(a, b stored) int { return a.Time.Compare(b.Time) })
			check := func(query string, older bool, keep func(stored) bool) {
				t.Helper()
				var want []int
				for _, record := range model {
					if keep(record) {
						want = append(want, int(record.Time.Sub(epoch).Seconds()))
					}
				}
				address := fmt.Sprintf("records.json?topic=t&limit=%d&%s", 1+random.IntN(40), query)
				if got := r.follow(address, older); !slices.Equal(got, want) {
					t.Errorf("%s:\n got %v\nwant %v", address, got, want)
				}
			}
			p := random.IntN(config.Partitions)
			offset := random.Int64N(60)
			at := epoch.Add(time.Duration(random.IntN(written)) * time.Second)
			for _, order := range []string{"newest", "oldest"} {
				check("order="+order, order == "newest", func(stored) bool { return true })
				check("key=k0&order="+order, order == "newest", func(s stored) bool { return s.Key == "k0" })
				check(fmt.Sprintf("partition=%d&order=%s", p, order), order == "newest", func(s stored) bool { return s.Partition == p })
			}
			check(fmt.Sprint("offset=", offset), false, func(s stored) bool { return s.Offset >= offset })
			check("time="+at.Format(time.RFC3339), false, func(s stored) bool { return !s.Time.Before(at) })

			first := decode[recordsView](r, "records.json?topic=t&limit=3")
			back := decode[recordsView](r, decode[recordsView](r, first.Older).Newer)
			if fmt.Sprint(back.Records) != fmt.Sprint(first.Records) || first.Newer != "" || back.Newer != "" {
				t.Errorf("older and then newer gives %v, want %v", back, first)
			}
		})
	}
}

func TestPagingMissesNothingWhenTimesAreOutOfOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 3})
	notes := make([]note, 200)
	want := make([]int, 200)
	for i := range notes {
		notes[i] = note{NoKey: true, Value: strconv.Itoa(i), Time: epoch.Add(time.Duration(random.IntN(9)) * time.Hour)}
		want[i] = i
	}
	r.write("t", notes...)
	for _, order := range []string{"newest", "oldest"} {
		got := r.follow("records.json?topic=t&limit=7&order="+order, order == "newest")
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s first: got %v", order, got)
		}
	}
}

func TestACursorOutlivesWritesCompactionAndTrims(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Compact: true})
	for i, key := range "abcdefgh" {
		r.write("t", note{Key: string(key), Value: strconv.Itoa(i)})
	}
	page := decode[recordsView](r, "records.json?topic=t&limit=2&offset=5")
	r.write("t", note{Key: "e", Value: "8"}, note{Key: "h", Value: "9"})
	expect.OK(t, r.db.Compact(t.Context(), "t"))
	expect.OK(t, r.db.Trim(t.Context(), "t", streambed.Position{Offset: 2}))
	if got := fmt.Sprint(r.follow(page.Older, true), r.follow(page.Newer, false)); got != "[2 3] [8 9]" {
		t.Errorf("got %s", got)
	}
	r.get("record.json?topic=t&offset=5", `"older":"record.json?offset=3`, `"newer":"record.json?offset=6`)
	if w := r.do(http.MethodGet, "record?topic=t&offset=4"); w.Code != http.StatusGone {
		t.Errorf("a compacted record has status %d", w.Code)
	}
}

func TestAScanForAKeyStopsAndContinues(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "needle", Value: "1"})
	r.write("t", slices.Repeat([]note{{Key: "hay"}}, maxWalkRecords+9)...)
	first := decode[recordsView](r, "records.json?topic=t&key=needle")
	if s := first.Search; len(first.Records) != 0 || s.Scanned != maxWalkRecords || s.Left != 10 || s.Continue == "" {
		t.Fatalf("got %v and %+v", first.Records, s)
	}
	second := decode[recordsView](r, first.Search.Continue)
	if len(second.Records) != 1 || *second.Search != (search{Scanned: 10}) {
		t.Errorf("got %v and %+v", second.Records, second.Search)
	}
	r.get("records?topic=t&key=needle", "searched 100,000 records", "Continue the search")
}

func TestManyPartitionsComeInRanges(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 300})
	r.write("t", note{Value: "1", To: partition.At(127)}, note{Value: "2", To: partition.At(128)}, note{Value: "3", To: partition.At(299)})
	var got []string
	for address := "records.json?topic=t"; address != ""; {
		page := decode[recordsView](r, address)
		got = append(got, fmt.Sprint(page.FirstPartition, page.LastPartition, r.follow(address, true)))
		address = page.NextPartitions
	}
	if want := []string{"0 127 [1]", "128 255 [2]", "256 299 [3]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	r.get("topic?name=t&skip=200", "201–300 of 300")
}

func TestHugeValuesAreClippedButCanBeHad(t *testing.T) {
	r := newRig(t)
	huge := strings.Repeat("€", 400_000)
	r.write("t", note{Value: huge}, note{Value: huge}, note{Value: huge})
	for address, limit := range map[string]int{"records?topic=t": 10_000, "records.json?topic=t": 5000, "record?topic=t&offset=1": 300_000} {
		if body := r.get(address, "€€€"); len(body) > limit {
			t.Errorf("%s has %d bytes", address, len(body))
		}
	}
	if v := decode[recordsView](r, "records.json?topic=t").Records[2].Value; !v.Clipped || v.Bytes != int64(len(huge)) || v.Raw != nil {
		t.Errorf("got %+v", v)
	}
	v := decode[record](r, "record.json?topic=t&offset=1").Value
	if v.Text != huge || string(v.Raw) != huge || r.get("value?topic=t&offset=1") != huge {
		t.Error("the value is not whole")
	}
}

// BenchmarkBrowse shows that a page costs the same whatever the topic's size.
func BenchmarkBrowse(b *testing.B) {
	for _, records := range []int{10_000, 10_000_000} {
		b.Run(strconv.Itoa(records), func(b *testing.B) {
			db, err := streambed.Open(b.TempDir(), &streambed.Options{Durability: streambed.Buffered})
			expect.OK(b, err)
			defer db.Close()
			r := &rig{t: b, db: db, handler: New(db, nil)}
			notes := make([]note, 10_000)
			r.create("t", streambed.TopicConfig{Partitions: 4})
			for n := 0; n < records; n += len(notes) {
				for i := range notes {
					notes[i] = note{Key: strconv.Itoa(i % 100), Value: "the record numbered " + strconv.Itoa(n+i), Time: time.UnixMilli(int64(n + i + 1))}
				}
				r.write("t", notes...)
			}
			for _, page := range [][2]string{
				{"topics", "topics"}, {"newest", "records?topic=t"}, {"key", "records?topic=t&key=7"},
				{"offset", fmt.Sprint("records?topic=t&offset=", records/8)}, {"time", fmt.Sprint("records?topic=t&time=", records/2)},
				{"record", fmt.Sprint("record?topic=t&offset=", records/8)},
			} {
				b.Run(page[0], func(b *testing.B) {
					r.t = b
					var times []time.Duration
					for b.Loop() {
						start := time.Now()
						r.get(page[1])
						times = append(times, time.Since(start))
					}
					slices.Sort(times)
					b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
				})
			}
		})
	}
}
