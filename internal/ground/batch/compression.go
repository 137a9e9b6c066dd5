package batch

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Compression is a way to compress a batch's records, under Kafka's number for it.
type Compression int8

// The kinds of compression that Kafka defines.
const (
	None Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var (
	errTooLarge           = errors.New("the records exceed 64 MiB")
	errUnknownCompression = errors.New("unknown compression")
)

// String returns the name that Kafka's configuration uses.
func (c Compression) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("Compression(%d)", int8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

// compress appends src, compressed, to dst. Even on an error, the result starts
// with dst.
func (c Compression) compress(dst, src []byte) ([]byte, error) {
	switch c {
	case Gzip:
		return compressGzip(dst, src)
	case Snappy:
		return compressSnappy(dst, src)
	case LZ4:
		return compressLZ4(dst, src)
	case Zstd:
		return compressZstd(dst, src)
	default:
		return dst, errUnknownCompression
	}
}

// decompress returns src, decompressed into the empty slice buf or a larger
// one. It fails rather than return more than MaxBytes.
func (c Compression) decompress(buf, src []byte) ([]byte, error) {
	switch c {
	case None:
		return append(buf, src...), nil // checkHeader has bounded it.
	case Gzip:
		return decompressGzip(buf, src)
	case Snappy:
		return decompressSnappy(buf, src)
	case LZ4:
		return decompressLZ4(buf, src)
	case Zstd:
		return decompressZstd(buf, src)
	default:
		return nil, errUnknownCompression
	}
}

// appender lets a streaming compressor append to a slice.
type appender struct{ buf []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.buf = append(a.buf, p...)
	return len(p), nil
}

// pour runs src through w, which writes to a, and returns dst with the output
// appended. It keeps no reference to dst.
func (a *appender) pour(dst, src []byte, w io.WriteCloser) ([]byte, error) {
	a.buf = dst
	_, err := w.Write(src)
	if err == nil {
		err = w.Close()
	}
	dst = a.buf
	a.buf = nil
	return dst, err
}

// drain appends all of r to buf, which grows only as bytes really arrive.
func drain(buf []byte, r io.Reader) ([]byte, error) {
	const limit = MaxBytes + 1 // The extra byte tells full from too large.
	for {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, min(max(len(buf), 4<<10), limit-len(buf)))
		}
		n, err := r.Read(buf[len(buf):min(cap(buf), limit)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > MaxBytes:
			return nil, errTooLarge
		case err == io.EOF:
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
}
