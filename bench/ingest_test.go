//go:build unix

package bench_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
)

const largeRecordBytes = 1 << 10

// noise returns random bytes, as many as one pass of the standard workload has.
func noise() []byte {
	data := make([]byte, len(standard())/largeRecordBytes*largeRecordBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

// loadNoise appends data as records of 1 KiB, passes times.
func loadNoise(b *testing.B, db *streambed.DB, partitions int, data []byte) error {
	topic := streambed.Topic[[]byte, []byte]{Name: "noise", Config: streambed.TopicConfig{Partitions: partitions}}
	p, err := producer.New(db, topic, nil)
	if err != nil {
		return err
	}
	for range passes() {
		for record := range slices.Chunk(data, largeRecordBytes) {
			if _, err := p.Enqueue(b.Context(), streambed.Message[[]byte, []byte]{Key: record[:keyBytes], Value: record[keyBytes:]}); err != nil {
				return err
			}
		}
	}
	return p.Close()
}

// BenchmarkAppendNoise appends records that do not compress, beside a synced file of the same bytes.
func BenchmarkAppendNoise(b *testing.B) {
	data := noise()
	for _, partitions := range []int{8, 1000} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			var fileTime, ourTime, processor time.Duration
			for range b.N {
				fileDir, dir := b.TempDir(), b.TempDir()
				began := time.Now()
				writeFile(b, fileDir, data)
				fileTime += time.Since(began)

				db := open(b, dir)
				began = time.Now()
				processor -= processorTime(b)
				expect.OK(b, errors.Join(loadNoise(b, db, partitions, data), db.Close()))
				processor += processorTime(b)
				ourTime += time.Since(began)
				expect.OK(b, errors.Join(os.RemoveAll(dir), os.RemoveAll(fileDir)))
			}
			bytes := float64(b.N) * float64(passes()) * float64(len(data))
			b.ReportMetric(bytes/1e6/ourTime.Seconds(), "MB/s")
			b.ReportMetric(processor.Seconds()/(bytes/(1<<30)), "CPU-s/GiB")
			b.ReportMetric(fileTime.Seconds()/ourTime.Seconds(), "x-file")
		})
	}
}

// BenchmarkSendBesideBulk times small Sends while another producer appends as fast as it can.
func BenchmarkSendBesideBulk(b *testing.B) {
	data := noise()
	var waits []time.Duration
	for range b.N {
		db := open(b, b.TempDir())
		p, err := producer.New(db, events, nil)
		expect.OK(b, err)
		loaded := make(chan error, 1)
		go func() { loaded <- loadNoise(b, db, 8, data) }()
		for len(loaded) == 0 || len(waits) == 0 {
			began := time.Now()
			_, err := p.Send(b.Context(), "key", "value")
			expect.OK(b, err)
			waits = append(waits, time.Since(began))
			time.Sleep(time.Millisecond)
		}
		expect.OK(b, errors.Join(<-loaded, db.Close()))
	}
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1e3, "median-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1e3, "p99-ms")
}
