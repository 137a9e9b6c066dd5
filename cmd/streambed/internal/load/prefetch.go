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
	// livePause is how long live input may be silent before they are chosen from what has come.
	livePause = 500 * time.Millisecond
)

// A prefetcher reads text ahead on a goroutine of its own, so that a wait for it can be cancelled.
type prefetcher struct {
	ctx     context.Context
	chunks  chan []byte
	err     error // set before chunks is closed
	pending []byte
	// bareCR says that lines end in a carriage return, which is given out as a line feed.
	bareCR bool
	// afterCR says that the last byte was one, so that a line feed next ends no second line.
	afterCR bool
}

func startPrefetcher(ctx context.Context, open func() (io.Reader, error)) *prefetcher {
	p := &prefetcher{ctx: ctx, chunks: make(chan []byte, 64)}
	go func() {
		defer close(p.chunks)
		var in io.Reader
		in, p.err = open()
		buffer := make([]byte, chunkBytes)
		for p.err == nil {
			var n int
			n, p.err = in.Read(buffer)
			select {
			case p.chunks <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				p.err = ctx.Err()
			}
		}
	}()
	return p
}

// A head is the start of the text.
type head struct {
	text []byte
	// truncated says that it may end in the middle of a record.
	truncated bool
}

// head returns the start of the text, which Read then gives again.
func (p *prefetcher) head(live bool) (head, error) {
	var (
		text          []byte
		quiet         <-chan time.Time
		ended, paused bool
	)
	for !ended && !paused && len(text) < headBytes {
		select {
		case chunk, ok := <-p.chunks:
			text = append(text, chunk...)
			ended = !ok
			if live && quiet == nil && bytes.ContainsAny(chunk, "\r\n") {
				quiet = time.After(livePause)
			}
		case <-quiet:
			paused = true
		case <-p.ctx.Done():
			return head{}, p.ctx.Err()
		}
	}
	if ended && len(text) == 0 && !errors.Is(p.err, io.EOF) {
		return head{}, withPosition(p.err, 1, nil)
	}
	text = bytes.TrimLeft(text, bom)
	p.bareCR = bytes.Count(text, []byte("\r")) > 2*bytes.Count(text, []byte("\r\n")) && firstLineEndsInCR(text)
	p.pending = p.withLineFeeds(text)
	whole := ended && errors.Is(p.err, io.EOF) || paused && bytes.HasSuffix(p.pending, []byte("\n"))
	return head{text: p.pending, truncated: !whole}, nil
}

// withLineFeeds returns the next chunk of the text, with lines that end in line feeds.
func (p *prefetcher) withLineFeeds(chunk []byte) []byte {
	if !p.bareCR || len(chunk) == 0 {
		return chunk
	}
	rest := chunk
	if p.afterCR {
		rest = bytes.TrimPrefix(chunk, []byte("\n"))
	}
	p.afterCR = bytes.HasSuffix(chunk, []byte("\r"))
	rest = bytes.ReplaceAll(rest, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(rest, []byte("\r"), []byte("\n"))
}

func firstLineEndsInCR(text []byte) bool { return text[bytes.IndexAny(text, "\r\n")] == '\r' }

func (p *prefetcher) Read(dst []byte) (int, error) {
	for len(p.pending) == 0 {
		select {
		case chunk, ok := <-p.chunks:
			if !ok {
				return 0, p.err
			}
			p.pending = p.withLineFeeds(chunk)
		case <-p.ctx.Done():
			return 0, p.ctx.Err()
		}
	}
	n := copy(dst, p.pending)
	p.pending = p.pending[n:]
	return n, nil
}
