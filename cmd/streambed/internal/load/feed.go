package load

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"
)

const (
	chunkBytes = 64 << 10
	// headBytes is how much text the format and a table's layout are chosen from.
	headBytes = 128 << 10
	// pause is how long live input may be silent before they are chosen from less.
	pause = 500 * time.Millisecond
)

// A feed reads text ahead on a goroutine of its own, so that a wait for it can end.
type feed struct {
	ctx     context.Context
	chunks  chan []byte
	err     error // set before chunks is closed
	pending []byte
	// bareCR says that lines end in a carriage return, which is given out as a line feed.
	bareCR bool
	// afterCR says that the last byte was one, so that a line feed next ends no second line.
	afterCR bool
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
			text = append(text, chunk...)
			ended = !ok
			if live && quiet == nil && bytes.ContainsAny(chunk, "\r\n") {
				quiet = time.After(pause)
			}
		case <-quiet:
			paused = true
		case <-f.ctx.Done():
			return head{}, f.ctx.Err()
		}
	}
	if ended && len(text) == 0 && !errors.Is(f.err, io.EOF) {
		return head{}, placed(f.err, 1, nil)
	}
	text = bytes.TrimLeft(text, bom)
	f.bareCR = bytes.Count(text, []byte("\r")) > 2*bytes.Count(text, []byte("\r\n")) && firstLineEndsInCR(text)
	f.pending = f.withLineFeeds(text)
	whole := ended && errors.Is(f.err, io.EOF) || paused && bytes.HasSuffix(f.pending, []byte("\n"))
	return head{text: f.pending, cut: !whole}, nil
}

// withLineFeeds returns the next chunk of the text, with lines that end in line feeds.
func (f *feed) withLineFeeds(chunk []byte) []byte {
	if !f.bareCR || len(chunk) == 0 {
		return chunk
	}
	rest := chunk
	if f.afterCR {
		rest = bytes.TrimPrefix(chunk, []byte("\n"))
	}
	f.afterCR = bytes.HasSuffix(chunk, []byte("\r"))
	return bytes.ReplaceAll(bytes.ReplaceAll(rest, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

func firstLineEndsInCR(text []byte) bool { return text[bytes.IndexAny(text, "\r\n")] == '\r' }

func (f *feed) Read(p []byte) (int, error) {
	for len(f.pending) == 0 {
		select {
		case chunk, ok := <-f.chunks:
			if !ok {
				return 0, f.err
			}
			f.pending = f.withLineFeeds(chunk)
		case <-f.ctx.Done():
			return 0, f.ctx.Err()
		}
	}
	n := copy(p, f.pending)
	f.pending = f.pending[n:]
	return n, nil
}
