package batch

import (
	"testing"

	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/log"
)

func write(builder *Builder, dst Batch, c Compression, records []log.Entry) Batch {
	builder.Reset()
	for i := range records {
		builder.Add(&records[i])
	}
	return builder.Finish(dst, c)
}

func read(t testing.TB, r *Reader, rec *log.Entry, data []byte) {
	b, err := Parse(data)
	if err == nil {
		err = r.Reset(b)
	}
	n := 0
	for r.Next(rec) {
		n++
	}
	if err != nil || r.Err() != nil || n != b.Count() {
		t.Fatalf("read %d records: %v, %v", n, err, r.Err())
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	records := sample(700)
	for i := range records {
		records[i].Headers = []log.Header{{Key: "trace", Value: []byte("t")}, {Key: "tenant"}, {Key: "source"}}[i%4:]
	}
	for _, c := range compressions {
		var (
			builder Builder
			r       Reader
			rec     log.Entry
			b       Batch
		)
		if n := alloctest.Fewest(50, func() { b = write(&builder, b, c, records) }); n != 0 {
			t.Errorf("%v: writing a batch allocates %v times", c, n)
		}
		if n := alloctest.Fewest(50, func() { read(t, &r, &rec, b) }); n != 0 {
			t.Errorf("%v: reading a batch allocates %v times", c, n)
		}
	}
}

func BenchmarkBatch(b *testing.B) {
	records := sample(700) // about 64 KiB
	for _, c := range compressions {
		var builder Builder
		batch := write(&builder, nil, c, records)
		run := func(name string, f func(*testing.B)) {
			b.Run(name+"/"+c.String(), func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(builder.Size()))
				for b.Loop() {
					f(b)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(len(records)), "ns/record")
			})
		}
		var r Reader
		var rec log.Entry
		run("write", func(*testing.B) { batch = write(&builder, batch, c, records) })
		run("read", func(b *testing.B) { read(b, &r, &rec, batch) })
	}
}
