package codec

import (
	"bytes"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streambed/streambed/internal/ground/msgwire"
)

// An appender is a writer that appends to the caller's slice. A bytes.Buffer would hide
// the slice, which a type's AppendBinary is given and a writer looks back into.
type appender struct{ buf []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.buf = append(a.buf, p...)
	return len(p), nil
}

func (a *appender) WriteByte(b byte) error {
	a.buf = append(a.buf, b)
	return nil
}

// A writer is the state of one encoding. enc writes to the appender.
type writer struct {
	appender
	enc     *msgpack.Encoder
	depth   int    // the arrays and maps now open
	scratch []byte // holds what a type's own method wrote until its length is known
}

// openArray and openMap write a header. Each is paired with a close, unless the
// encoding fails.
func (w *writer) openArray(n int) error { return w.opened(w.enc.EncodeArrayLen(n)) }
func (w *writer) openMap(n int) error   { return w.opened(w.enc.EncodeMapLen(n)) }
func (w *writer) close()                { w.depth-- }

func (w *writer) opened(err error) error {
	w.depth++
	if w.depth > msgwire.MaxDepth {
		return msgwire.ErrTooDeep
	}
	return err
}

// A reader is the state of one decoding.
type reader struct {
	msgwire.Reader
	// inKey is set inside a map's key that is not a string.
	inKey bool
	// keepExtensions makes an extension read as its bytes, where there is no type to read it.
	keepExtensions bool
	// forMethod holds the value that a type's DecodeMsgpack is reading.
	forMethod bytes.Reader

	json jsonReader // serves instead if the bytes are JSON
}

// timestamp reads the extension for times, in UTC.
func (r *reader) timestamp() (time.Time, error) {
	if r.Kind() != msgwire.Extension {
		return time.Time{}, r.Mismatch("a time")
	}
	id, body, err := r.Extension()
	if err != nil {
		return time.Time{}, err
	}
	return msgwire.Timestamp(id, body)
}
