package main

import (
	"bufio"
	"io"
	"sync/atomic"

	"github.com/streambed/streambed/cmd/streambed/internal/records"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// A printer writes records as lines.
type printer struct {
	w            *bufio.Writer
	topic        records.Topic
	wholeRecords bool // or only their values
	terminal     bool
	line         []byte
	// next has the offset after the last record that was printed, for the partitions
	// in which one has been since takeProgress.
	next    map[int]int64
	printed atomic.Int64
}

func newPrinter(w io.Writer, wholeRecords bool) *printer {
	return &printer{
		w:            bufio.NewWriterSize(allOrNothing{w}, 64<<10),
		wholeRecords: wholeRecords,
		terminal:     isTerminal(w),
		next:         map[int]int64{},
	}
}

func (p *printer) setLayout(layout command.Layout) {
	p.topic.Codecs = records.Codecs{Key: layout.KeyCodec, Value: layout.ValueCodec}
	p.topic.Partitions = layout.Partitions
}

func (p *printer) print(partition int, r *log.Entry) error {
	if p.wholeRecords {
		p.line = p.topic.Append(p.line[:0], partition, r)
	} else {
		p.line = appendValue(p.line[:0], render.Show(p.topic.Codecs.Value, r.Value))
	}
	if p.terminal {
		p.line = append(p.line[:0], render.Safe(string(p.line))...)
	}
	p.line = append(p.line, '\n')
	p.next[partition] = r.Offset + 1
	p.printed.Add(1)
	if len(p.line) > p.w.Available() { // so that every write ends with a whole record
		if err := p.flush(); err != nil {
			return err
		}
	}
	_, err := p.w.Write(p.line)
	return err
}

func (p *printer) flush() error { return p.w.Flush() }

// takeProgress returns next, and begins it anew.
func (p *printer) takeProgress() map[int]int64 {
	next := p.next
	p.next = map[int]int64{}
	return next
}

func appendValue(dst []byte, value render.Shown) []byte {
	switch value.Kind {
	case render.Null:
		return append(dst, "null"...)
	case render.Binary:
		dst = append(dst, "base64:"...)
	}
	return append(dst, value.Text...)
}
