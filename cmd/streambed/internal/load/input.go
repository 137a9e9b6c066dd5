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

// An input is the text that a parser reads. It keeps what the parser has read until that is
// consumed as a record. So each record has a line and a text of its own, and a bounded size.
type input struct {
	src        io.Reader
	limit      int
	unconsumed bytes.Buffer
	offset     int64 // where unconsumed begins in the text
	line       int   // at offset
	midLine    bool  // the text before offset does not end in a line feed
	err        error // of src, which parsers may hide
}

func (in *input) Read(p []byte) (n int, err error) {
	if in.err == nil && in.unconsumed.Len() > in.limit {
		in.err = fmt.Errorf("the record is longer than %d MiB; look for a quote or bracket that is not closed", in.limit>>20)
	}
	if in.err == nil {
		n, err = in.src.Read(p[:min(len(p), chunkBytes)])
		in.unconsumed.Write(p[:n])
		in.err = withPosition(err, in.line, in.unconsumed.Bytes())
	}
	return n, in.err
}

// consume removes the text before offset and returns it, valid until the next Read.
func (in *input) consume(offset int64) []byte {
	text := in.unconsumed.Next(int(offset - in.offset))
	in.offset = offset
	in.line += bytes.Count(text, []byte("\n"))
	in.midLine = !bytes.HasSuffix(text, []byte("\n"))
	return text
}

// withPosition gives an error of decoding its place: just after text, which begins on line.
// It returns other errors as they are.
func withPosition(err error, line int, text []byte) error {
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = encodingError("UTF-8")
	}
	if _, ok := errors.AsType[encodingError](err); !ok {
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
