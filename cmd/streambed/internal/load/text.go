package load

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bom         = "\ufeff"
	replacement = "\ufffd"
)

// decode returns the text of in as UTF-8. A byte-order mark gives the encoding, or else
// the options do. Reading fails with an encodingError at bytes that are not of it.
func decode(in io.Reader, o *Options) (io.Reader, error) {
	buffered, err := unzip(in)
	if err != nil {
		return nil, err
	}
	if begins(buffered, "PK\x03\x04") || begins(buffered, "\xd0\xcf\x11\xe0") {
		return nil, errors.New("this is a spreadsheet or a zip archive; save it as CSV, or unpack it")
	}
	decoder := strictDecoder{Transformer: transform.Nop, name: cmp.Or(o.Encoding, "UTF-8")}
	if named, _ := htmlindex.Get(decoder.name); named != unicode.UTF8 { // Open has checked the name
		decoder.Transformer = named.NewDecoder()
	}
	// BOMOverride waits for three bytes, which is more than a pipe's first line may have.
	if begins(buffered, bom) || begins(buffered, "\xff\xfe") || begins(buffered, "\xfe\xff") {
		decoder = strictDecoder{Transformer: unicode.BOMOverride(decoder.Transformer)}
	}
	// Package records checks its own lines, since kcat writes binary data as it is.
	if o.Format == Records {
		return transform.NewReader(buffered, decoder), nil
	}
	return transform.NewReader(buffered, transform.Chain(decoder, encoding.UTF8Validator)), nil
}

// unzip returns the bytes of in, unpacked if they are gzipped.
func unzip(in io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(in, chunkBytes)
	if !begins(buffered, "\x1f\x8b") {
		return buffered, nil
	}
	unzipped, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, gzipError(err)
	}
	return bufio.NewReaderSize(gunzip{unzipped}, chunkBytes), nil
}

// FirstBytes returns as much as can be read of the first 64 KiB of in, unpacked. No option changes them.
func FirstBytes(in io.Reader) []byte {
	buffered, err := unzip(in)
	if err != nil {
		return nil
	}
	first, _ := buffered.Peek(chunkBytes)
	return first
}

// begins reports whether r begins with prefix. It waits for a byte only if those before
// it match.
func begins(r *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if start, _ := r.Peek(n); string(start) != prefix[:n] { // Read meets a lasting error again
			return false
		}
	}
	return true
}

// gunzip rewords gzip's errors, which a parser would take for the end of its own input.
type gunzip struct{ io.Reader }

func (g gunzip) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return fmt.Errorf("the gzip data is cut short or damaged (%v)", err)
}

// An encodingError is the error for bytes that are not of the encoding that it names.
type encodingError string

func (u encodingError) Error() string {
	return "not " + string(u) + "; name the text's encoding with --encoding, such as windows-1252, or mend it"
}

// A strictDecoder fails where the library's decoders put U+FFFD in place of bad bytes,
// and so fail TestReadings/broken_Shift-JIS.
type strictDecoder struct {
	transform.Transformer
	name string // empty after a byte-order mark, where only UTF-16 has bytes replaced
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	if i := bytes.Index(dst[:nDst], []byte(replacement)); i >= 0 && !endsInEncodingOf(src[:nSrc], dst[:nDst]) {
		return i, nSrc, encodingError(cmp.Or(d.name, "UTF-16"))
	}
	return nDst, nSrc, err
}

// endsInEncodingOf reports whether src ends in exactly text, in UTF-8 or UTF-16. Any U+FFFD in text
// was then written as such.
func endsInEncodingOf(src, text []byte) bool {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().Bytes(text)
		if err == nil && bytes.HasSuffix(src, encoded) {
			return true
		}
	}
	return bytes.HasSuffix(src, text)
}
