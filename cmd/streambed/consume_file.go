package main

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// An outputFile is an *os.File.
type outputFile interface {
	osFile
	io.Seeker
	Name() string
	Truncate(size int64) error
}

// allOrNothing takes back the part of a failed write that reached a file, as on a full
// disk, so that the file does not end in half a record.
type allOrNothing struct{ w io.Writer }

func (a allOrNothing) Write(p []byte) (int, error) {
	n, err := a.w.Write(p)
	f, ok := a.w.(outputFile)
	if err == nil || n == 0 || !ok || !modeOf(a.w).IsRegular() {
		return n, err
	}
	if cutErr := takeBack(f, int64(n)); cutErr != nil {
		return n, fmt.Errorf("%w; the file may end in half a line, which could not be removed: %w", err, cutErr)
	}
	return 0, err
}

// takeBack removes the n bytes that were last written to f.
func takeBack(f outputFile, n int64) error {
	start, err := f.Seek(-n, io.SeekCurrent)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() != start+n {
		return errors.New("other data follows it")
	}
	return f.Truncate(start)
}

// endsInMidLine reports whether w is a file whose last line has no ending, as after a power
// cut. An output is open only for writing, so it is false where the file's name, such as
// /dev/stdout, cannot be opened for reading.
func endsInMidLine(w io.Writer) bool {
	f, ok := w.(outputFile)
	if !ok || !modeOf(w).IsRegular() {
		return false
	}
	again, err := os.Open(f.Name())
	if err != nil {
		return false
	}
	defer func() { _ = again.Close() }() // it was only read
	info, err := again.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = again.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}
