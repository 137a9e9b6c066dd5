package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	chunkBytes = 64 << 10
	// headBytes is how much text the format and a table's layout are chosen from.
	headBytes = 128 << 10
	// pause is how long live input may be silent before they are chosen from less.
	pause = 500 * time.Millisecond
	// maxRecordBytes is above what any topic takes. It keeps a quote that is never
	// closed from drawing the rest of the file into memory.
	maxRecordBytes = 64 << 20
)

// A feed reads text ahead on a goroutine of its own, so that a wait for it can end.
type feed struct {
	ctx     context.Context
	chunks  chan []byte
	err     error // set before chunks is closed
	pending []byte
	// bareCR says that lines end in a carriage return, which is given out as a line feed.
	bareCR bool
}

func startFeed(ctx context.Context, open func() (io.Reader, error)) *feed {
	f := &feed{ctx: ctx, chunks: make(chan []byte, 64)}
	go func() {
		defer close(f.chunks)
		var in io.Reader
		in, f.err = open()
		for buffer := make([]byte, chunkBytes); f.err == nil; {
			var n int
			n, f.err = in.Read(buffer)
			select {
			case f.chunks <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				f.err = ctx.Err()
			}
		}
	}()
	return f
}

// A head is the start of the text.
type head struct {
	text []byte
	// cut says that it may end in the middle of a record.
	cut bool
}

// head returns the start of the text, which Read then gives again.
func (f *feed) head(live bool) (head, error) {
	var (
		text          []byte
		quiet         <-chan time.Time
		ended, paused bool
	)
	for !ended && !paused && len(text) < headBytes {
		select {
		case chunk, ok := <-f.chunks:
			text, ended = append(text, chunk...), !ok
			if live && bytes.HasSuffix(text, []byte("\n")) && quiet == nil {
				quiet = time.After(pause)
			}
		case <-quiet:
			paused = true
		case <-f.ctx.Done():
			return head{}, f.ctx.Err()
		}
	}
	if ended && len(text) == 0 && !errors.Is(f.err, io.EOF) {
		return head{}, f.err
	}
	text = bytes.TrimLeft(text, bom)
	if f.bareCR = bytes.Count(text, []byte("\r")) > 2*bytes.Count(text, []byte("\r\n")) && firstLineEndsInCR(text); f.bareCR {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	f.pending = text
	return head{text: text, cut: !ended && !paused}, nil
}

func firstLineEndsInCR(text []byte) bool { return text[bytes.IndexAny(text, "\r\n")] == '\r' }

func (f *feed) Read(p []byte) (int, error) {
	for len(f.pending) == 0 {
		select {
		case chunk, ok := <-f.chunks:
			if !ok {
				return 0, f.err
			}
			if f.pending = chunk; f.bareCR {
				f.pending = bytes.ReplaceAll(chunk, []byte("\r"), []byte("\n"))
			}
		case <-f.ctx.Done():
			return 0, f.ctx.Err()
		}
	}
	n := copy(p, f.pending)
	f.pending = f.pending[n:]
	return n, nil
}

// A tape keeps what a parser has read but not yet yielded. That gives each record its
// line and its own text, and bounds its size.
type tape struct {
	in     io.Reader
	limit  int
	kept   bytes.Buffer
	offset int64 // of kept in the text
	line   int   // at offset
	err    error // of in, which parsers may hide
}

func (t *tape) Read(p []byte) (n int, err error) {
	if t.err == nil && t.kept.Len() > t.limit {
		t.err = fmt.Errorf("the record is longer than %d MiB; look for a quote or bracket that is not closed", t.limit>>20)
	}
	if t.err == nil {
		n, t.err = t.in.Read(p[:min(len(p), chunkBytes)])
		t.kept.Write(p[:n])
	}
	return n, t.err
}

// cut removes the text before offset and returns it, valid until the next Read.
func (t *tape) cut(offset int64) []byte {
	text := t.kept.Next(int(offset - t.offset))
	t.offset, t.line = offset, t.line+bytes.Count(text, []byte("\n"))
	return text
}
