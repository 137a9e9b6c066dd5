package nexmark

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/streambed/streambed/streams"
)

// Q10 writes the results of [Q0] to files. Files are outside the database, so a crash can repeat some lines.
func Q10(t *streams.Topology, files *CSVFiles) {
	bids := Q0(t)
	bids.ForEach(func(_ int64, b ShortBid) error { return files.append(b) })

	// What follows Coalesce runs before each commit, so no bid is committed while its line is only in memory.
	lines := streams.GroupBy(bids, func(int64, ShortBid) string { return "all" }).Count("lines")
	lines.Coalesce().ToStream().ForEach(func(string, int64) error { return files.flush() })
}

// CSVFiles are the files DAY/MINUTE.csv under a directory. Close them after the application.
type CSVFiles struct {
	Dir string

	file   *os.File // that of the minute, or nil
	minute time.Time
	lines  []byte // which are yet to be written to it
}

func (f *CSVFiles) append(b ShortBid) error {
	const bufferBytes = 64 << 10
	at := b.DateTime.UTC()
	if err := f.open(at.Truncate(time.Minute)); err != nil {
		return err
	}
	for _, n := range [...]int64{b.Auction, b.Bidder, b.Price} {
		f.lines = append(strconv.AppendInt(f.lines, n, 10), ',')
	}
	f.lines = append(at.AppendFormat(f.lines, time.RFC3339Nano), ',')
	f.lines = append(append(f.lines, b.Extra...), '\n') // it has no comma or quote
	if len(f.lines) < bufferBytes {
		return nil
	}
	return f.flush()
}

// flush keeps what it could not write, so that it fails again before those bids are committed.
func (f *CSVFiles) flush() error {
	if len(f.lines) == 0 {
		return nil
	}
	written, err := f.file.Write(f.lines)
	f.lines = slices.Delete(f.lines, 0, written)
	return err
}

func (f *CSVFiles) open(minute time.Time) error {
	if f.file != nil && minute.Equal(f.minute) {
		return nil
	}
	if err := f.flush(); err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	day := filepath.Join(f.Dir, minute.Format(time.DateOnly))
	if err := os.MkdirAll(day, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(day, minute.Format("15-04")+".csv"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	f.file, f.minute = file, minute
	return err
}

// Close closes the file that is open, if one is.
func (f *CSVFiles) Close() error {
	file := f.file
	if file == nil {
		return nil
	}
	err := f.flush()
	f.file, f.lines = nil, f.lines[:0]
	return errors.Join(err, file.Close())
}
