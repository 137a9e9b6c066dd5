package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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

// A sink takes the output of a pooled, streaming compressor.
type sink struct{ bytes.Buffer }

// compress runs src through w, which writes to s, and returns dst with the output
// appended. It keeps no reference to dst.
func (s *sink) compress(dst, src []byte, w io.WriteCloser) ([]byte, error) {
	s.Buffer = *bytes.NewBuffer(dst)
	_, err := w.Write(src)
	if err == nil {
		err = w.Close()
	}
	dst = s.Bytes()
	s.Buffer = bytes.Buffer{}
	return dst, err
}

// A source holds the input of a pooled, streaming decompressor.
type source struct {
	bytes.Reader
	limited io.LimitedReader
}

// decompress appends all of r, which reads from s, to buf. That grows only as bytes really arrive.
func (s *source) decompress(buf []byte, r io.Reader) ([]byte, error) {
	s.limited = io.LimitedReader{R: r, N: MaxBytes + 1} // The extra byte tells full from too large.
	out := bytes.NewBuffer(buf)
	if _, err := out.ReadFrom(&s.limited); err != nil {
		return nil, err
	}
	if out.Len() > MaxBytes {
		return nil, errTooLarge
	}
	return out.Bytes(), nil
}
