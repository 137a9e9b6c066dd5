package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const bom = "\ufeff"

// decode returns the text of in as UTF-8.
func decode(in io.Reader, o *Options) (io.Reader, error) {
	buffered := bufio.NewReaderSize(in, chunkBytes)
	if bytes.HasPrefix(magic(buffered), []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, gzipError(err)
		}
		buffered = bufio.NewReaderSize(gunzip{unzipped}, chunkBytes)
	}
	start := magic(buffered)
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	var named encoding.Encoding
	switch {
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return nil, errors.New("this is a spreadsheet or a zip archive; save it as CSV, or unpack it")
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		named = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case has("\xff\xfe"), has("\xfe\xff"):
		named = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case has(bom):
		named = unicode.UTF8
	case o.Encoding != "":
		named, _ = htmlindex.Get(o.Encoding) // checked by Open
	case len(start) == 4 && start[0] != 0 && start[1] == 0 && start[3] == 0:
		named = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(start) == 4 && start[0] == 0 && start[1] != 0 && start[2] == 0:
		named = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	default:
		return transform.NewReader(buffered, &western{opts: o}), nil
	}
	if named == unicode.UTF8 { // whose decoder would replace bad bytes in silence
		return transform.NewReader(buffered, &western{isUTF8: true}), nil
	}
	return transform.NewReader(buffered, named.NewDecoder()), nil
}

// magic returns the first bytes. It waits for no more than the shortest line.
func magic(r *bufio.Reader) []byte {
	start, _ := r.Peek(2) // Read meets a lasting error again
	if len(start) == 2 && start[1] != '\n' {
		start, _ = r.Peek(3)
	}
	if len(start) == 3 && start[2] != '\n' || r.Buffered() >= 4 {
		start, _ = r.Peek(4)
	}
	return start
}

// gunzip words gzip's errors, which a parser would take for the end of its own input.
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

// western reads UTF-8 or Windows-1252. They agree on ASCII, so the first other character
// decides, however late it comes. A file that then turns out to mix them is an error.
type western struct {
	transform.NopResetter
	opts           *Options
	isUTF8, is1252 bool
}

func (w *western) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for nSrc < len(src) {
		if len(dst)-nDst < utf8.UTFMax {
			return nDst, nSrc, transform.ErrShortDst
		}
		b := src[nSrc]
		if b < utf8.RuneSelf {
			dst[nDst] = b
			nDst, nSrc = nDst+1, nSrc+1
			continue
		}
		if !atEOF && !utf8.FullRune(src[nSrc:]) {
			return nDst, nSrc, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(src[nSrc:])
		switch valid := size > 1; {
		case valid && !w.is1252:
			w.isUTF8 = true
		case w.isUTF8:
			return nDst, nSrc, fmt.Errorf("the byte 0x%02X is not UTF-8, as the text before it is; mend it, or give --encoding", b)
		case valid && (b <= 0xC3 || b >= 0xE2): // by chance, Windows-1252 has only pairs such as É” and ß“
			return nDst, nSrc, fmt.Errorf("%q is in UTF-8, but the text before it is not; mend that, or give --encoding", r)
		default:
			if !w.is1252 {
				w.opts.note("the text is not UTF-8, so it is read as Windows-1252; --encoding names another encoding")
			}
			w.is1252, r, size = true, charmap.Windows1252.DecodeByte(b), 1
		}
		nDst, nSrc = nDst+utf8.EncodeRune(dst[nDst:], r), nSrc+size
	}
	return nDst, nSrc, nil
}
