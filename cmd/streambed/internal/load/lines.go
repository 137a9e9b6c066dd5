package load

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// lines yields each line that is neither blank nor a comment. bufio.Scanner would yield the
// half line before a read error, which fails TestCutGzipYieldsNoPartOfARecord.
type lines struct {
	input   *input
	comment rune
	scratch []byte
}

func newLines(in *input, comment rune) *lines {
	return &lines{input: in, comment: comment, scratch: make([]byte, chunkBytes)}
}

func (l *lines) next() ([]byte, int, error) {
	in := l.input
	for searched := 0; ; {
		end := in.unconsumed.Len()
		if i := bytes.IndexByte(in.unconsumed.Bytes()[searched:], '\n'); i >= 0 {
			end = searched + i + 1
		} else if in.err == nil {
			searched = end
			_, _ = in.Read(l.scratch) // the input keeps both the text and the error
			continue
		} else if end == 0 || !errors.Is(in.err, io.EOF) {
			return nil, 0, withLine(in.line, in.err)
		}
		line := in.line
		text := bytes.TrimPrefix(bytes.TrimRight(in.consume(in.offset+int64(end)), "\r\n"), []byte(bom))
		if len(bytes.Trim(text, blanks)) > 0 && !isComment(text, l.comment) {
			return text, line, nil
		}
		searched = 0
	}
}

func (*lines) field(string) ([]byte, error) { return nil, errors.New("plain lines have no fields") }

// isComment reports whether text begins with the character for comments, if there is one.
func isComment(text []byte, comment rune) bool {
	first, _ := utf8.DecodeRune(text)
	return comment > 0 && first == comment
}

// skipComments returns text from its first line that is neither empty nor a comment.
func skipComments(text []byte, comment rune) []byte {
	if comment <= 0 && len(text) > 0 && text[0] > '\r' { // as for nearly every row
		return text
	}
	for text = bytes.TrimLeft(text, "\r\n"); isComment(text, comment); text = bytes.TrimLeft(text, "\r\n") {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text
}

// blanks includes the mark with which DOS programs end a file.
const blanks = " \t\r\n\x1a"
