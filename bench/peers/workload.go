package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"
)

const (
	keyBytes   = 16
	eventBytes = 100  // a JSON value
	noiseBytes = 1024 // an incompressible value

	firstMillis     = 1_700_000_000_000
	recordsPerMilli = 5 // how fast event time passes in a loaded topic
)

// An input describes a workload, which depends on nothing else.
type input struct {
	Records, Keys, ValueBytes int
	// EveryKey has the keys come in a shuffled cycle, where a random draw would miss some.
	EveryKey bool
}

func (in input) recordBytes() int { return keyBytes + in.ValueBytes }

func keyOf(user int) string { return fmt.Sprintf("user-%011d", user) }

// profileOf is a key's row in the table that the join reads.
func profileOf(key string) string { return "profile-" + key }

// millisOf is the timestamp of a loaded topic's record i.
func millisOf(i int) int64 { return firstMillis + int64(i/recordsPerMilli) }

// generate returns the records end to end. The JSON ones are those of the benchmarks
// in the directory above.
func (in input) generate() []byte {
	random := rand.New(rand.NewPCG(1, 0))
	user := func(int) int { return random.IntN(in.Keys) }
	if in.EveryKey {
		cycle := random.Perm(in.Keys)
		user = func(i int) int { return cycle[i%in.Keys] }
	}
	kinds := []string{"view", "click", "search", "cart", "purchase", "refund"}
	countries := []string{"US", "DE", "GB", "FR", "IN", "BR", "JP", "NG"}
	const hex, tail = "0123456789abcdef", `"}`
	data := make([]byte, 0, in.Records*in.recordBytes())
	millis := int64(firstMillis)
	for i := range in.Records {
		end := (i + 1) * in.recordBytes()
		millis += random.Int64N(50)
		data = append(data, keyOf(user(i))...)
		if in.ValueBytes == noiseBytes {
			for len(data) < end {
				data = append(data, byte(random.Uint32()))
			}
			continue
		}
		data = fmt.Appendf(data, `{"ts":%d,"type":%q,"item":%d,"cents":%d,"geo":%q,"id":"`,
			millis, kinds[random.IntN(len(kinds))], random.IntN(50_000),
			random.IntN(20_000), countries[random.IntN(len(countries))])
		for len(data) < end-len(tail) {
			data = append(data, hex[random.IntN(len(hex))])
		}
		data = append(data, tail...)
	}
	return data
}

// file returns the name of a file in dir that holds the records, and writes it if need be.
func (in input) file(dir string) (string, error) {
	name := filepath.Join(dir, fmt.Sprintf("input-%d-%d-%d-%t", in.Records, in.Keys, in.ValueBytes, in.EveryKey))
	_, err := os.Stat(name)
	if errors.Is(err, os.ErrNotExist) {
		err = os.WriteFile(name, in.generate(), 0o600)
	}
	return name, err
}

// A workload is records laid end to end. An index past the last begins again at the first.
type workload struct {
	data        []byte
	recordBytes int
}

// mapWorkload keeps the records outside the Go heap, where they would make collections
// rarer than in a real program. All are resident at once, so their share of the
// process's memory is known.
func mapWorkload(name string, in input) (workload, error) {
	f, err := os.Open(name)
	if err != nil {
		return workload{}, err
	}
	data, err := syscall.Mmap(int(f.Fd()), 0, in.Records*in.recordBytes(), syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	return workload{data, in.recordBytes()}, errors.Join(err, f.Close())
}

func (w workload) unmap() error { return syscall.Munmap(w.data) }
func (w workload) len() int     { return len(w.data) / w.recordBytes }

// record returns a key followed by its value.
func (w workload) record(i int) []byte {
	at := i * w.recordBytes
	if at >= len(w.data) {
		at %= len(w.data)
	}
	return w.data[at : at+w.recordBytes : at+w.recordBytes]
}

func (w workload) key(i int) string   { return asString(w.record(i)[:keyBytes]) }
func (w workload) value(i int) string { return asString(w.record(i)[keyBytes:]) }

// batch returns up to n records from i on: fewer if the workload ends first.
func (w workload) batch(i, n int) workload {
	rest := w.data[i%w.len()*w.recordBytes:]
	return workload{rest[:min(len(rest), n*w.recordBytes)], w.recordBytes}
}

// digest stands for the first n records.
func (w workload) digest(n int) (d digest) {
	for i := range n {
		d.add(w.key(i), w.value(i))
	}
	return d
}

// Copies would be charged to whoever is being measured.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
func asBytes(s string) []byte  { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// A digest stands for a set of records, in any order. Digest.java computes the same.
type digest struct {
	Records int
	Sum     int64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(key, value string) {
	d.Records++
	d.Sum += (int64(crc32.Checksum(asBytes(key), castagnoli)) + 1) * (int64(crc32.Checksum(asBytes(value), castagnoli)) + 1)
}
