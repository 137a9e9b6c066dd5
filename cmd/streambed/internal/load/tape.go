package load

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
)

// maxRecordBytes is above what any topic takes. It keeps a quote that is never closed
// from drawing the rest of the file into memory.
const maxRecordBytes = 64 << 20

// A tape keeps what a parser has read but not yet yielded. That gives each record its
// line and its own text, and bounds its size.
type tape struct {
	in      io.Reader
	limit   int
	kept    bytes.Buffer
	offset  int64 // of kept in the text
	line    int   // at offset
	midLine bool  // the text before offset does not end in a line feed
	err     error // of in, which parsers may hide
}

func (t *tape) Read(p []byte) (n int, err error) {
	if t.err == nil && t.kept.Len() > t.limit {
		t.err = fmt.Errorf("the record is longer than %d MiB; look for a quote or bracket that is not closed", t.limit>>20)
	}
	if t.err == nil {
		n, err = t.in.Read(p[:min(len(p), chunkBytes)])
		t.kept.Write(p[:n])
		t.err = placed(err, t.line, t.kept.Bytes())
	}
	return n, t.err
}

// cut removes the text before offset and returns it, valid until the next Read.
func (t *tape) cut(offset int64) []byte {
	text := t.kept.Next(int(offset - t.offset))
	t.offset, t.line = offset, t.line+bytes.Count(text, []byte("\n"))
	t.midLine = !bytes.HasSuffix(text, []byte("\n"))
	return text
}

// placed gives an error of decoding its place: just after text, which begins on line.
// It returns other errors as they are.
func placed(err error, line int, text []byte) error {
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = undecodable("UTF-8")
	}
	if _, ok := errors.AsType[undecodable](err); !ok {
		return err
	}
	const shown = 30
	line += bytes.Count(text, []byte("\n"))
	before := text[bytes.LastIndexByte(text, '\n')+1:]
	if len(before) == 0 {
		return errorAt(line, "the first bytes are %w", err)
	}
	return errorAt(line, "the bytes after %q are %w", strings.ToValidUTF8(string(before[max(0, len(before)-shown):]), ""), err)
}
