package main

import (
	"encoding/csv"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A rowHash stands for the columns of a result, in their order. flink/ChecksumTable.java computes the same.
type rowHash uint64

const noColumns rowHash = 1

func (h rowHash) number(numbers ...int64) rowHash {
	for _, n := range numbers {
		h = (h ^ rowHash(n)) * 0x9E3779B97F4A7C15
		h ^= h >> 32
	}
	return h
}

func (h rowHash) float(f float64) rowHash  { return h.number(int64(math.Float64bits(f))) }
func (h rowHash) time(t time.Time) rowHash { return h.number(t.UnixMilli()) }

func (h rowHash) text(texts ...string) rowHash {
	for _, s := range texts {
		h = h.number(int64(crc32.Checksum(asBytes(s), castagnoli)))
	}
	return h
}

// times returns the digest of so many equal rows.
func (h rowHash) times(n int64) digest { return digest{int(n), n * int64(h)} }

func (d digest) plus(other digest) digest {
	return digest{d.Records + other.Records, d.Sum + other.Sum}
}

// A checksum takes a query's results. It only notes a table's updates, and finds the last of each key once the clock has stopped.
type checksum struct {
	appended digest
	updates  []update
}

// An update replaces the rows of a key.
type update struct {
	key  rowHash
	rows digest
}

func (c *checksum) digest() digest {
	latest := map[rowHash]digest{}
	for _, u := range c.updates {
		latest[u.key] = u.rows
	}
	all := c.appended
	for _, rows := range latest {
		all = all.plus(rows)
	}
	return all
}

// digestOfFiles digests the bids in q10's files. Flink hides the files that it has not committed.
func digestOfFiles(dir string) (all digest, err error) {
	err = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		d, err := digestOfFile(name)
		all = all.plus(d)
		return err
	})
	return all, err
}

func digestOfFile(name string) (d digest, err error) {
	f, err := os.Open(name)
	if err != nil {
		return d, err
	}
	defer closing(f, &err)
	lines := csv.NewReader(f)
	lines.FieldsPerRecord = 5
	lines.ReuseRecord = true
	for {
		fields, err := lines.Read()
		if errors.Is(err, io.EOF) {
			return d, nil
		}
		if err != nil {
			return d, err
		}
		h, err := hashLine(fields)
		if err != nil {
			return d, err
		}
		d = d.plus(h.times(1))
	}
}

func hashLine(fields []string) (rowHash, error) {
	h := noColumns
	for _, field := range fields[:3] {
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return 0, err
		}
		h = h.number(n)
	}
	layout := time.DateTime // Flink's
	if strings.HasSuffix(fields[3], "Z") {
		layout = time.RFC3339
	}
	at, err := time.Parse(layout, fields[3])
	return h.time(at).text(fields[4]), err
}
