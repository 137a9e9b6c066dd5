package bench_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
)

// passes is how many times a bulk append writes the workload. A GiB takes the
// database through many flushes and compactions.
func passes() int {
	if testing.Short() {
		return 1
	}
	return 1 + (1<<30)/len(standard())
}

// writeFile writes data to a new file in dir, passes times, and syncs after each MiB.
func writeFile(b *testing.B, dir string, data []byte) {
	f, err := os.Create(filepath.Join(dir, "plain"))
	expect.OK(b, err)
	for range passes() {
		for chunk := range slices.Chunk(data, 1<<20) {
			_, err := f.Write(chunk)
			expect.OK(b, errors.Join(err, syncData(f)))
		}
	}
	expect.OK(b, f.Close())
}

func BenchmarkPlainFile(b *testing.B) {
	w := standard()
	m := newMeter(b)
	data := []byte(w)
	for range b.N {
		dir := b.TempDir()
		m.measure(passes()*w.len(), func() { writeFile(b, dir, data) })
		expect.OK(b, os.RemoveAll(dir))
	}
	m.report()
}

// BenchmarkAppend includes Close, so that the work of moving the records from the
// write-ahead log into tables is paid for.
func BenchmarkAppend(b *testing.B) {
	w := standard()
	m := newMeter(b)
	data := []byte(w)
	var fileTime time.Duration
	var storedBytes int64
	for range b.N {
		fileDir := b.TempDir()
		dir := b.TempDir()
		began := time.Now()
		writeFile(b, fileDir, data)
		fileTime += time.Since(began)

		db := open(b, dir)
		m.measure(passes()*w.len(), func() {
			w.load(b, db, passes())
			expect.OK(b, db.Close())
		})
		storedBytes = verify(b, dir, passes()*w.len())
		expect.OK(b, errors.Join(os.RemoveAll(dir), os.RemoveAll(fileDir)))
	}
	m.report()
	b.ReportMetric(float64(storedBytes)/float64(passes()*w.len()), "stored-B/record")
	b.ReportMetric(float64(m.records)*recordBytes/1e6/fileTime.Seconds(), "file-MB/s")
	b.ReportMetric(fileTime.Seconds()/b.Elapsed().Seconds(), "x-file")
}

// verify checks how many records the database in dir holds, and returns their size.
func verify(b *testing.B, dir string, want int) (storedBytes int64) {
	db := open(b, dir)
	info, err := db.DescribeTopic(events.Name)
	expect.OK(b, errors.Join(err, db.Close()))
	var records int64
	for _, p := range info.Partitions {
		records += p.End
		storedBytes += p.Bytes
	}
	if records != int64(want) {
		b.Fatalf("%d records are stored, want %d", records, want)
	}
	return storedBytes
}

// BenchmarkSend has each goroutine wait for one record's sync before it sends the
// next, so it shows the disk's latency and how well commits are shared.
func BenchmarkSend(b *testing.B) {
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			each := 500
			if testing.Short() {
				each = 50
			}
			w := standard().first(goroutines * each)
			m := newMeter(b)
			dir := b.TempDir()
			db := open(b, dir)
			p, err := producer.New(db, events, nil)
			expect.OK(b, err)
			for range b.N {
				m.measure(w.len(), func() { sendAll(b, p, w, goroutines) })
			}
			expect.OK(b, db.Close())
			verify(b, dir, m.records)
			m.report()
		})
	}
}

func sendAll(b *testing.B, p *producer.Producer[string, string], w workload, goroutines int) {
	ctx := b.Context()
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for i := g; i < w.len(); i += goroutines {
				if _, err := p.Send(ctx, w.key(i), w.value(i)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

// BenchmarkReplay reads from a database that was just opened: its own cache is
// cold, the operating system's is not. Comparing every record is part of the time.
func BenchmarkReplay(b *testing.B) {
	w := standard()
	m := newMeter(b)
	dir := b.TempDir()
	db := open(b, dir)
	w.load(b, db, 1)
	expect.OK(b, db.Close())
	var sent [partitions][]int // the workload's index of each partition's records
	for i := range w.len() {
		p := partition.Hash([]byte(w.key(i)), partitions)
		sent[p] = append(sent[p], i)
	}
	for range b.N {
		db := open(b, dir)
		m.measure(w.len(), func() { replay(b, db, w, sent) })
		expect.OK(b, db.Close())
	}
	m.report()
}

func replay(b *testing.B, db *streambed.DB, w workload, unread [partitions][]int) {
	c, err := consumer.New(db, events, nil)
	expect.OK(b, err)
	for n := 0; n < w.len(); {
		records, err := c.Poll(b.Context())
		expect.OK(b, err)
		for i := range records {
			r := &records[i]
			next := unread[r.Partition]
			if len(next) == 0 || r.Key != w.key(next[0]) || r.Value != w.value(next[0]) {
				b.Fatalf("the record at %+v is not the one that was sent", r.Position)
			}
			unread[r.Partition] = next[1:]
		}
		n += len(records)
	}
	expect.OK(b, c.Close())
}
