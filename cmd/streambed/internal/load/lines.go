package load

import (
	"bytes"
	"errors"
	"io"
)

// lines yields each line that is not blank.
type lines struct {
	tape    *tape
	scratch []byte
}

func newLines(t *tape) *lines { return &lines{tape: t, scratch: make([]byte, chunkBytes)} }

func (l *lines) next() ([]byte, int, error) {
	t := l.tape
	for searched := 0; ; {
		end := t.kept.Len()
		if i := bytes.IndexByte(t.kept.Bytes()[searched:], '\n'); i >= 0 {
			end = searched + i + 1
		} else if t.err == nil {
			searched = end
			_, _ = t.Read(l.scratch) // the tape keeps both the text and the error
			continue
		} else if end == 0 || !errors.Is(t.err, io.EOF) {
			return nil, 0, located(t.line, t.err)
		}
		line := t.line
		text := bytes.TrimPrefix(bytes.TrimRight(t.cut(t.offset+int64(end)), "\r\n"), []byte(bom))
		if len(bytes.Trim(text, blanks)) > 0 {
			return text, line, nil
		}
		searched = 0
	}
}

func (*lines) field(string) ([]byte, error) { return nil, errors.New("plain lines have no fields") }

// blanks includes the mark with which DOS programs end a file.
const blanks = " \t\r\n\x1a"
