package rawfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// WALSuffix ends the name of a WAL's file.
const WALSuffix = ".log"

// A WAL is a series of blocks, a block holds chunks, and a batch is one chunk or several in a row.
const walBlockBytes = 32 << 10

// The places in a chunk's header. It has a checksum (4 bytes), the payload's length (2), the
// chunk's kind (1), the WAL's number (4) and how much of the WAL was synced (8), all little-endian.
const (
	chunkLengthAt  = 4
	ChunkKindAt    = 6
	ChunkNumberAt  = 7
	ChunkNumberEnd = 11
	chunkHeaderLen = 19
)

// The kinds of chunk. Smaller numbers are those of Pebble's older formats.
const (
	wholeChunk = 9
	firstChunk = 10 // 11 is a chunk in the middle
	LastChunk  = 12
)

// IsWAL reports whether a file's name is that of a WAL.
func IsWAL(name string) bool {
	_, ok := walNumber(name)
	return ok
}

func walNumber(name string) (number uint64, ok bool) {
	digits, ok := strings.CutSuffix(name, WALSuffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ok && err == nil
}

// A WALReader finds the commits that are whole in one WAL.
//
// Pebble's record.Reader cannot go on past damage. With it, one bad byte would cost all
// the later commits, which FuzzWAL in package damaged does not allow.
type WALReader struct {
	// Visit gets each commit with its batch, until it returns false. The batch is in
	// Pebble's encoding, and is valid during the call.
	Visit func(commit uint64, batch []byte) bool
	// SkipDamage has the reader go on past what it cannot read. Otherwise it stops
	// there, as Pebble's recovery does.
	SkipDamage bool
	// End is set to the place in the file where the last whole batch ends.
	End int64

	// number is the WAL's. It tells its chunks from those of an earlier use of the file.
	number   uint32
	blockEnd int64  // where the present block ends in the file
	batch    []byte // the chunks of the present batch so far
	inBatch  bool
}

// ReadFile reads the WAL at path. Damage is not an error.
func (r *WALReader) ReadFile(disk vfs.FS, path string) error {
	f, err := disk.Open(path)
	if err != nil {
		return err
	}
	number, _ := walNumber(disk.PathBase(path))
	r.number = uint32(number)
	return errors.Join(r.read(f), f.Close())
}

func (r *WALReader) read(f io.Reader) error {
	block := make([]byte, walBlockBytes)
	for {
		n, err := io.ReadFull(f, block)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		r.blockEnd += int64(n)
		if !r.readBlock(block[:n]) || n < len(block) {
			return nil
		}
	}
}

func (r *WALReader) readBlock(rest []byte) (more bool) {
	for len(rest) >= chunkHeaderLen {
		kind, payload, ok := r.parseChunk(rest)
		if !ok {
			if !r.SkipDamage {
				return false
			}
			r.inBatch = false
			rest = r.nextHeader(rest)
			continue
		}
		rest = rest[chunkHeaderLen+len(payload):]
		if kind == wholeChunk || kind == firstChunk {
			r.batch = r.batch[:0]
			r.inBatch = true
		}
		if !r.inBatch {
			continue // the batch's beginning was lost
		}
		r.batch = append(r.batch, payload...)
		if kind == wholeChunk || kind == LastChunk {
			r.inBatch = false
			r.End = r.blockEnd - int64(len(rest))
			if number, ok := commitNumber(r.batch); ok && !r.Visit(number, r.batch) {
				return false
			}
		}
	}
	return true
}

// nextHeader returns rest from the next place where a header would have the WAL's number.
func (r *WALReader) nextHeader(rest []byte) []byte {
	var number [4]byte
	binary.LittleEndian.PutUint32(number[:], r.number)
	rest = rest[1:]
	if at := bytes.Index(rest[ChunkNumberAt:], number[:]); at >= 0 {
		return rest[at:]
	}
	return nil
}

func (r *WALReader) parseChunk(b []byte) (kind byte, payload []byte, ok bool) {
	kind = b[ChunkKindAt]
	end := chunkHeaderLen + int(binary.LittleEndian.Uint16(b[chunkLengthAt:]))
	number := binary.LittleEndian.Uint32(b[ChunkNumberAt:])
	if kind < wholeChunk || kind > LastChunk || number != r.number || end > len(b) {
		return 0, nil, false
	}
	sum := crc32.Checksum(b[ChunkKindAt:end], Castagnoli)
	masked := (sum>>15 | sum<<17) + 0xa282ead8 // as LevelDB and Pebble store it
	return kind, b[chunkHeaderLen:end], masked == binary.LittleEndian.Uint32(b)
}

// commitNumber reads the write of CommitKey that ends every commit's batch: the key, one
// byte for the value's length, and the value. A batch that only asks for a sync has none.
func commitNumber(batch []byte) (number uint64, ok bool) {
	at := len(batch) - 8
	if at < 1 || !bytes.HasSuffix(batch[:at-1], CommitKey) {
		return 0, false
	}
	return binary.BigEndian.Uint64(batch[at:]), true
}

// DecodeBatch returns what a commit did, up to any error. The results point into batch.
func DecodeBatch(batch []byte) (entries []Entry, deletions []Deletion, _ error) {
	header, ok := batchrepr.ReadHeader(batch)
	if !ok {
		return nil, nil, errors.New("its batch has no header")
	}
	ops := batchrepr.Read(batch)
	for seqNum := header.SeqNum; ; seqNum++ {
		kind, key, value, ok, err := ops.Next()
		switch {
		case !ok:
			return entries, deletions, err
		case kind == pebble.InternalKeyKindRangeDelete:
			deletions = append(deletions, Deletion{KeyRange{key, value}, seqNum})
		default:
			entries = append(entries, Entry{Key: key, Value: value, SeqNum: seqNum, Deleted: !isSet(kind)})
		}
	}
}
