package nexmark

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/streambed/streambed/streams"
)

// Q10 writes the results of [Q0] to files. Files are outside the database, so a crash can repeat some lines.
func Q10(t *streams.Topology, files *CSVFiles) {
	Q0(t).ForEach(func(_ int64, b ShortBid) error { return files.append(b) })
}

// CSVFiles are the files DAY/MINUTE.csv under a directory. Close them after the application.
type CSVFiles struct {
	Dir string

	file   *os.File // that of the minute, or nil
	minute time.Time
}

func (f *CSVFiles) append(b ShortBid) error {
	at := b.DateTime.UTC()
	if err := f.open(at.Truncate(time.Minute)); err != nil {
		return err
	}
	// No field has a comma or a quote.
	_, err := fmt.Fprintf(f.file, "%d,%d,%d,%s,%s\n", b.Auction, b.Bidder, b.Price, at.Format(time.RFC3339Nano), b.Extra)
	return err
}

func (f *CSVFiles) open(minute time.Time) error {
	if f.file != nil && minute.Equal(f.minute) {
		return nil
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
	f.file = nil
	return file.Close()
}
