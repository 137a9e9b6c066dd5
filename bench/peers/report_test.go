package main

import (
	"encoding/xml"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		values  []float64
		q, want float64
	}{
		{[]float64{7}, 0.99, 7},
		{[]float64{9, 1, 2}, 0.5, 2},
		{[]float64{9, 1, 2, 4}, 0.5, 3},
		{[]float64{100, 0}, 0.99, 99},
	} {
		if got := quantile(c.values, c.q); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("quantile %v of %v is %v, want %v", c.q, c.values, got, c.want)
		}
	}
}

func seriesOf(m metric, values ...float64) (s series) {
	for _, v := range values {
		s.Samples = append(s.Samples, sample{m: v})
	}
	return s
}

// example has a line of every kind, after a trip through a file.
func example(t *testing.T) []comparison {
	file := filepath.Join(t.TempDir(), "results.json")
	res, err := loadResults(file)
	expect.OK(t, err)
	res.set("send-64", "ours", seriesOf(perSecond, 1, 9e6, 1.2e6))
	res.set("send-64", "bbolt", seriesOf(perSecond, 1e6))
	earlier := seriesOf(perSecond, 5000)
	earlier.At = time.Unix(1, 0)
	res.set("send-64", "jetstream", earlier)
	res.set("count", "ours", seriesOf(perSecond, 2e6))
	res.set("count", "kafka", series{Missing: errNoJava.Error()})
	res.set("restart", "ours", seriesOf(seconds, 0.3))
	res.set("restart", "ours-500k", seriesOf(seconds, 0.1))
	res.set("restart", "kafka", seriesOf(seconds, 6))
	res.set("idle", "ours", seriesOf(residentMiB, 20))
	expect.OK(t, res.save(file))
	res, err = loadResults(file)
	expect.OK(t, err)
	return res.compare(quick.rows(1))
}

func TestTable(t *testing.T) {
	const want = `| Work | Against | Ours | Peer | Ratio | Target | Met |
|---|---|--:|--:|--:|--:|---|
| Send, 64 goroutines | bbolt, Batch | 1.2 M/s | 1 M/s | 1.2× | ≥ 1.5× | **no** |
| Send, 64 goroutines | JetStream, synced | 1.2 M/s | 5 k/s | 240× † | ≥ 10× | yes |
| Count by key, 10 k keys | Kafka Streams | 2 M/s | needs java, javac and mvn |  | ≥ 10× |  |
| First query after a kill, 5 M rows | ours, 500 k rows | 300 ms | 100 ms | 3× | ≤ 2× | **no** |
| First query after a kill, 5 M rows | Kafka Streams | 300 ms | 6 s | 20× sooner | ≥ 10× | yes |
| Idle: memory |  | 20 MiB |  |  | ≤ 32 MiB | yes |
| Idle: of that, the program before Open |  | not measured |  |  |  |  |
| Idle: CPU |  | not measured |  |  | ≤ 0.1% of a core |  |

† The two figures are from different runs.
`
	if got := table(example(t)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestChart(t *testing.T) {
	type rect struct {
		X     float64 `xml:"x,attr"`
		Width float64 `xml:"width,attr"`
		Class string  `xml:"class,attr"`
	}
	var svg struct {
		Rects []rect `xml:"rect"`
	}
	expect.OK(t, xml.Unmarshal([]byte(chart(example(t), "a <machine> & its disk")), &svg))
	const pageAndLegend = 4
	var got []string
	for shapes := svg.Rects[pageAndLegend:]; len(shapes) > 0; shapes = shapes[2:] {
		bar, mark := shapes[0], shapes[1]
		if bar.X < plotLeft || bar.X+bar.Width > plotRight {
			t.Errorf("%+v leaves the plot", bar)
		}
		if bar.X+bar.Width > mark.X {
			bar.Class += " past"
		}
		got = append(got, bar.Class)
	}
	if got, want := strings.Join(got, ", "), "short, met past, met past, short past"; got != want {
		t.Errorf("the bars are %q, want %q", got, want)
	}
}

func TestLoadedDelayMeetsEitherBound(t *testing.T) {
	for _, c := range []struct {
		ours, file float64
		want       string
	}{
		{9000, 1000, "| 9× | ≤ 3× or 10 ms | yes |"},
		{20_000, 10_000, "| 2× | ≤ 3× or 10 ms | yes |"},
		{20_000, 5000, "| 4× | ≤ 3× or 10 ms | **no** |"},
	} {
		res := emptyResults(t)
		res.set("latency", "ours-busy", seriesOf(p99Micro, c.ours))
		res.set("latency", "file-busy", seriesOf(p99Micro, c.file))
		expectInTable(t, res, c.want)
	}
}

func emptyResults(t *testing.T) *results {
	res, err := loadResults("")
	expect.OK(t, err)
	return res
}

func expectInTable(t *testing.T, res *results, want string) {
	t.Helper()
	if got := table(res.compare(quick.rows(1))); !strings.Contains(got, want) {
		t.Errorf("the table lacks %q:\n%s", want, got)
	}
}
