package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A WAL is blocks of chunks, and a batch is one chunk or a run of them. A chunk's
// header has a checksum (4 bytes), the payload's length (2), a type (1), the WAL's
// number (4) and how much of the WAL was synced (8), all little-endian.
const (
	walSuffix      = ".log"
	walBlockBytes  = 32 << 10
	chunkHeaderLen = 19

	wholeChunk, firstChunk, middleChunk, lastChunk = 9, 10, 11, 12
)

// walNumber returns the number in a WAL's name. Its chunks have it too, which
// tells them from those of an earlier use of the file.
func walNumber(name string) (number uint64, ok bool) {
	digits, ok := strings.CutSuffix(name, walSuffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ok && err == nil
}

// A walReader finds the commits in one WAL that are whole.
type walReader struct {
	// visit gets each with its batch, in Pebble's encoding and valid during the
	// call, until it returns false.
	visit func(commit uint64, batch []byte) bool
	// onward has the reader look behind what it cannot read. Otherwise it stops
	// there, as Pebble's recovery does.
	onward bool

	// end is where the last whole batch ends in the file.
	end int64

	offset int64 // of the end of the present block
	number uint32
	batch  []byte
	inside bool // batch has the chunks of one so far
}

func (r *walReader) readFile(disk vfs.FS, path string) error {
	f, err := disk.Open(path)
	if err != nil {
		return err
	}
	number, _ := walNumber(disk.PathBase(path))
	r.number = uint32(number)
	return errors.Join(r.read(f), f.Close())
}

func (r *walReader) read(f io.Reader) error {
	block := make([]byte, walBlockBytes)
	for {
		n, err := io.ReadFull(f, block)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		r.offset += int64(n)
		if !r.readBlock(block[:n]) || n < len(block) {
			return nil
		}
	}
}

func (r *walReader) readBlock(rest []byte) (more bool) {
	for len(rest) >= chunkHeaderLen {
		kind, payload, ok := r.chunk(rest)
		if !ok {
			if !r.onward {
				return false
			}
			r.inside, rest = false, r.skip(rest)
			continue
		}
		rest = rest[chunkHeaderLen+len(payload):]
		if kind == wholeChunk || kind == firstChunk {
			r.batch = r.batch[:0]
			r.inside = true
		}
		if !r.inside {
			continue
		}
		r.batch = append(r.batch, payload...)
		if kind == wholeChunk || kind == lastChunk {
			r.inside = false
			r.end = r.offset - int64(len(rest))
			if number, ok := commitNumber(r.batch); ok && !r.visit(number, r.batch) {
				return false
			}
		}
	}
	return true
}

// skip returns rest from the next place where a header has the WAL's number.
func (r *walReader) skip(rest []byte) []byte {
	var number [4]byte
	binary.LittleEndian.PutUint32(number[:], r.number)
	if at := bytes.Index(rest[8:], number[:]); at >= 0 {
		return rest[1+at:]
	}
	return nil
}

func (r *walReader) chunk(b []byte) (kind byte, payload []byte, ok bool) {
	kind, end := b[6], chunkHeaderLen+int(binary.LittleEndian.Uint16(b[4:]))
	if kind < wholeChunk || kind > lastChunk || binary.LittleEndian.Uint32(b[7:]) != r.number || end > len(b) {
		return 0, nil, false
	}
	sum := crc32.Checksum(b[6:end], castagnoli)
	masked := (sum>>15 | sum<<17) + 0xa282ead8
	return kind, b[chunkHeaderLen:end], masked == binary.LittleEndian.Uint32(b)
}

// commitNumber reads the write that ends every commit's batch. A batch that only
// asks for a sync has none.
func commitNumber(batch []byte) (number uint64, ok bool) {
	at := len(batch) - 8
	if at < 1 || !bytes.HasSuffix(batch[:at-1], commitKey) {
		return 0, false
	}
	return binary.BigEndian.Uint64(batch[at:]), true
}
