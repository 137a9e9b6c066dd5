package console

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streams"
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
			check(fmt.Sprintf("partition=%d&offset=%d", p, offset), false, func(s stored) bool { return s.Partition == p && s.Offset >= offset })
			reached := false // in any partition
			check(fmt.Sprint("offset=", offset), false, func(s stored) bool {
				reached = reached || s.Offset >= offset
				return reached
			})
			check("key=k0&time="+at.Format(time.RFC3339), false, func(s stored) bool { return s.Key == "k0" && !s.Time.Before(at) })
			check("time="+at.Format(time.RFC3339), false, func(s stored) bool { return !s.Time.Before(at) })

			first := decode[recordsView](r, "records.json?topic=t&limit=3")
			back := decode[recordsView](r, decode[recordsView](r, first.Older).Newer)
			if !reflect.DeepEqual(back.Records, first.Records) || first.Newer != "" || back.Newer != "" {
				t.Errorf("older and then newer gives %v, want %v", back, first)
			}
		})
	}
}

func TestOlderAndNewerAreInversesWhenTimesAreOutOfOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 3})
	notes := make([]note, 200)
	want := make([]int, len(notes))
	for i := range notes {
		notes[i] = note{Key: strconv.Itoa(random.IntN(2)), Value: strconv.Itoa(i), To: partition.At(random.IntN(3))}
		notes[i].Time = epoch.Add(time.Duration(random.IntN(9)) * time.Hour)
		want[i] = i
	}
	r.write("t", notes...)
	for _, order := range []string{"newest", "oldest"} {
		expect.Equal(t, r.follow("records.json?topic=t&limit=7&order="+order, order == "newest"), want, order, "first")
	}
	for _, query := range []string{"", "&key=1", "&partition=1-2", "&offset=40", "&time=2026-01-01T08:00Z", "&order=oldest"} {
		for _, older := range []bool{true, false} {
			page := decode[recordsView](r, "records.json?topic=t&limit=7"+query)
			for onward, _ := page.links(older); onward != ""; onward, _ = page.links(older) {
				next := decode[recordsView](r, onward)
				_, back := next.links(older)
				expect.Equal(t, decode[recordsView](r, back).Records, page.Records, "back from", onward)
				page = next
			}
		}
	}
}

// links returns the address that leads on to older records or to newer ones, and the one that leads back.
func (v *recordsView) links(older bool) (onward, back string) {
	if older {
		return v.Older, v.Newer
	}
	return v.Newer, v.Older
}

func TestTheNewestPageHasAnAddressThatKeepsItsPlace(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 3})
	r.write("t", make([]note, 60)...)
	for _, query := range []string{"", "&key=base64:"} {
		first := decode[recordsView](r, "records.json?topic=t"+query)
		r.write("t", make([]note, 120)...)
		again := decode[recordsView](r, first.Here)
		expect.Equal(t, again.Records, first.Records)
		expect.Equal(t, again.NewerOffsets, 120)
	}
}

func TestAPageBeyondEitherEndLeadsBack(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Value: "0"}, note{Value: "1"}, note{Value: "2"})
	for _, query := range []string{"offset=9", "time=2030-01-01"} {
		page := decode[recordsView](r, "records.json?topic=t&"+query)
		expect.Equal(t, len(page.Records), 0)
		expect.Equal(t, r.follow(page.Older, true), []int{0, 1, 2}, query)
	}
	older := decode[recordsView](r, "records.json?topic=t&limit=2").Older
	expect.OK(t, r.db.Trim(t.Context(), "t", streambed.Position{Offset: 2}))
	expect.Equal(t, r.follow(older, false), []int{2}, "from behind a trim")
}

func TestAPagesLinksOutliveWritesCompactionAndTrims(t *testing.T) {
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
	const maxScanned = 100_000
	r.write("t", note{Key: "needle", Value: "1"})
	r.write("t", slices.Repeat([]note{{Key: "hay"}}, maxScanned+9)...)
	first := decode[recordsView](r, "records.json?topic=t&key=needle")
	if s := first.Search; len(first.Records) != 0 || s.Scanned != maxScanned || s.Left != 10 || s.Continue == "" {
		t.Fatalf("got %v and %+v", first.Records, s)
	}
	second := decode[recordsView](r, first.Search.Continue)
	if len(second.Records) != 1 || *second.Search != (search{Scanned: 10}) {
		t.Errorf("got %v and %+v", second.Records, second.Search)
	}
	r.get("records?topic=t&key=needle", "searched 100,000 records", "Continue the search")
}

func TestAPageDrawsFromEveryPartition(t *testing.T) {
	r := newRig(t)
	r.create("t", streambed.TopicConfig{Partitions: 200})
	r.write("t", note{Value: "1", To: partition.At(199)}, note{Key: "k", Value: "2", To: partition.At(150)}, note{Value: "3", To: partition.At(0)})
	for query, want := range map[string][]int{"": {1, 2, 3}, "key=k": {2}, "partition=0-150": {2, 3}, "partition=199": {1}} {
		expect.Equal(t, r.follow("records.json?topic=t&"+query, true), want, query)
	}
	r.get("topic?name=t&skip=100", "101–200 of 200")
}

func TestWhatAListCutsShortCanBeSeenWhole(t *testing.T) {
	r := newRig(t)
	long := func(letter string) string { return strings.Repeat(letter, 2000) }
	header := strings.Repeat("h", 666)
	r.write("t", note{Key: "k", Value: long("a"), Headers: []streambed.Header{
		{Key: "short", Value: []byte(header)}, {Key: long("n"), Value: []byte(long("v"))}, {Key: "binary", Value: []byte(long("\xff"))},
	}}, note{Key: "k", Value: long("b"), Time: epoch.Add(time.Second)}, note{Key: long("k"), Value: "c"})
	r.get("record?topic=t&offset=0", header, long("n"), long("v"), "000007c0  ff ff")

	topology := streams.New("app")
	streams.VersionedTable(topology, streambed.Topic[string, string]{Name: "t"}, time.Hour)
	app, err := streams.Start(t.Context(), r.db, topology, nil)
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))
	r.get("table?app=app&name=t&key=k", long("a"), long("b"))
	if list := r.get("table?app=app&name=t", "whole=1"); strings.Contains(list, long("k")) {
		t.Error("the list has a long key whole")
	}
	r.get("table?app=app&name=t&whole=1", long("k"), long("b"))
}

func TestHugeValuesAreClippedButCanBeHad(t *testing.T) {
	r := newRig(t)
	huge := strings.Repeat("€", 400_000)
	r.write("t", note{Value: huge}, note{Value: huge}, note{Value: huge})
	for address, limit := range map[string]int{"records?topic=t": 10_000, "records.json?topic=t": 5200, "record?topic=t&offset=1": 300_000} {
		if body := r.get(address, "€€€"); len(body) > limit {
			t.Errorf("%s has %d bytes", address, len(body))
		}
	}
	if v := decode[recordsView](r, "records.json?topic=t").Records[2].Value; !v.Clipped || v.Bytes != int64(len(huge)) || v.Raw != nil {
		t.Errorf("got %+v", v)
	}
	v := decode[admin.Record](r, "record.json?topic=t&offset=1").Value
	if v.Text != huge || string(v.Raw) != huge || r.get("value?topic=t&offset=1") != huge {
		t.Error("the value is not whole")
	}
}
