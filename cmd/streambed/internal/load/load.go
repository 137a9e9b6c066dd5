// Package load reads records from files as people save them: lines, CSV, TSV, JSON and
// JSON Lines, compressed or not. It knows nothing of databases.
//
// Bytes become text (text.go), the start of the text settles the format (format.go) and
// a table's layout (layout.go), and then records are read one at a time, in bounded
// memory. What could be read in two ways is an error that names the flag to settle it.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/streambed/streambed/internal/ground/timetext"
)

// Options say how to read. The zero value works everything out from the input.
type Options struct {
	// Name is the file's name, whose extension may give the format.
	Name   string
	Format Format
	// Encoding is a name such as "shift_jis". Empty means UTF-8. A byte-order mark overrides it.
	Encoding string
	// Live says that the input may pause, as a pipe does. The format is then chosen from
	// what came before the first pause.
	Live bool
	// Reopen returns the input again from its start, or is nil if that cannot be done.
	Reopen func() io.Reader
	// Comment begins the lines to skip. With zero, a row that may be a comment is an error.
	Comment rune
	// Array is the path to the array of records inside a JSON object.
	Array string

	// Key and Time name the fields that hold a record's key and timestamp.
	Key, Time string
	// TimeFormat is one of timetext.Formats, and Zone that of times without one. Nil means UTC.
	TimeFormat string
	Zone       *time.Location

	// Delimiter separates a table's fields, and HeaderLine is where its header is.
	Delimiter  rune
	HeaderLine int
	// Columns names the columns of a table that has no header.
	Columns []string
	// Quotes is one of QuotesChoices. Without it, quotes that may have swallowed rows of TSV are an error.
	Quotes string
	// PadRows takes the fields that a short row lacks as empty.
	PadRows bool
	// Totals is one of TotalsChoices. Without it, a row that adds up those above is an error.
	Totals string

	// Note is told of each guess that the user should know of. It may be nil, and may be
	// called from another goroutine.
	Note func(message string)
}

// NoComments is the Comment of an input that has none.
const NoComments rune = -1

func (o *Options) note(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// A Record is one line, row or JSON value. Its slices are valid until the next is read.
type Record struct {
	// Line is where it begins, counting from 1.
	Line int
	// Key is nil if it has none.
	Key, Value []byte
	// Time is zero unless Options.Time is set.
	Time time.Time
	// Unterminated says that the input ended before the record's line did. Its writer
	// may not have finished it.
	Unterminated bool
	// Text is the record as written, if it is one that ends with a line.
	Text []byte
}

// An Error is a fault in the input.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// A source splits text into the records of one format.
type source interface {
	// next returns a record's value and first line, or io.EOF.
	next() (value []byte, line int, err error)
	// field returns the text of a field of that record, or nil if it is blank or null.
	field(name string) ([]byte, error)
}

// A Reader yields the records of one input.
type Reader struct {
	opts   Options
	input  *input
	source source
	times  timetext.Parser
	stop   context.CancelFunc
	head   []byte
	// arrayFlag names an array inside the first record, while there is no second.
	arrayFlag string
	count     int64
}

// Open reads the start of in, to learn its format. If ctx ends, it and Next return at
// once, even while in blocks.
func Open(ctx context.Context, in io.Reader, opts Options) (*Reader, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	r := &Reader{opts: opts, stop: stop}
	r.times = timetext.Parser{Format: opts.TimeFormat, Zone: cmp.Or(opts.Zone, time.UTC)}
	if opts.Reopen != nil {
		r.times.LookAhead = func() (timetext.Order, error) { return r.findOrder(ctx) }
	}
	if err := r.open(ctx, in); err != nil {
		stop()
		return nil, err
	}
	return r, nil
}

func (r *Reader) open(ctx context.Context, in io.Reader) (err error) {
	o := &r.opts
	text := startPrefetcher(ctx, func() (io.Reader, error) { return decode(in, o) })
	head, err := text.head(o.Live)
	if err != nil {
		return err
	}
	o.Format, err = chooseFormat(head, o)
	if err != nil {
		return err
	}
	if err := o.checkFormat(); err != nil {
		return err
	}
	r.head = head.text
	r.input = &input{src: text, line: 1, limit: maxRecordBytes}
	switch o.Format {
	case CSV, TSV:
		r.source, err = newTable(r.input, head, o)
	case JSON, JSONLines:
		r.source, err = newJSON(r.input, head, o)
	case Records:
		r.source = newRecords(r.input, head, o)
	default:
		r.source = newLines(r.input, o.Comment)
	}
	if o.Format == JSON && o.Array == "" {
		r.arrayFlag = suggestArray(head.text)
	}
	return err
}

// Format returns the format that is being read.
func (r *Reader) Format() Format { return r.opts.Format }

// Head returns the start of the text, which may end in the middle of a record.
func (r *Reader) Head() []byte { return r.head }

// Header returns the line that a table's columns took their names from, and those names
// as a short list. The line is zero if the input gave no names.
func (r *Reader) Header() (line int, names string) {
	t, ok := r.source.(*table)
	if !ok {
		return 0, ""
	}
	return t.headerLine, listNames(len(t.columns), func(i int) string { return t.columns[i].name })
}

// ArrayFlag returns a flag such as "--array features" if the input so far is one JSON
// object with an array of objects inside, and otherwise nothing.
func (r *Reader) ArrayFlag() string {
	if r.count > 1 {
		return ""
	}
	return r.arrayFlag
}

// Next returns the next record, or io.EOF. It must not be called again after an error.
func (r *Reader) Next() (record Record, err error) {
	record.Value, record.Line, err = r.source.next()
	if err != nil {
		return Record{}, err
	}
	r.count++
	switch s := r.source.(type) { // the others end at a bracket or a comma
	case *lines:
		record.Text = record.Value
	case *jsonLines:
		record.Text = s.text
	case *table:
		record.Text = s.text
	}
	record.Unterminated = record.Text != nil && r.input.midLine
	if r.opts.Key != "" {
		record.Key, err = r.source.field(r.opts.Key)
		if err != nil {
			return Record{}, errorAt(record.Line, "--key: %w", err)
		}
	}
	if r.opts.Time != "" {
		record.Time, err = r.time()
		if err != nil {
			return Record{}, errorAt(record.Line, "--time: %w", err)
		}
	}
	return record, nil
}

func (r *Reader) time() (time.Time, error) {
	text, err := r.source.field(r.opts.Time)
	if err != nil {
		return time.Time{}, err
	}
	if len(text) == 0 {
		return time.Time{}, fmt.Errorf("the field %q is empty; give it a time", r.opts.Time)
	}
	return r.times.Parse(string(text))
}

// findOrder reads the input a second time, up to the first date that shows whether the
// day or the month is first. If there is none it returns the zero order.
func (r *Reader) findOrder(ctx context.Context) (timetext.Order, error) {
	opts := r.opts
	opts.Note = nil
	ahead, err := Open(ctx, opts.Reopen(), opts)
	if err != nil {
		return timetext.Order{}, err
	}
	defer ahead.Close()
	ahead.times.LookAhead = nil
	ahead.times.Searching = true
	for err == nil && !ahead.times.Order().Known() {
		_, err = ahead.Next()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return ahead.times.Order(), err
}

// Close stops reading ahead. It does not close the input, and a read of it may still be
// under way.
func (r *Reader) Close() { r.stop() }

// withLine gives an error of the input a line, if it lacks one. The end and a cancellation have none.
func withLine(line int, err error) error {
	if _, hasLine := errors.AsType[*Error](err); hasLine || errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		return err
	}
	return &Error{Line: line, Err: err}
}
