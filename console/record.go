package console

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
)

// emptyKey is how to ask for the key of no bytes, as a blank field asks for none.
const emptyKey = "base64:"

type header struct {
	Key   string  `json:"key"`
	Value content `json:"value"`
}

// A record is a copy of a stored one, as it is shown.
type record struct {
	Topic       string   `json:"topic"`
	Partition   int      `json:"partition"`
	Offset      int64    `json:"offset"`
	Time        string   `json:"time"`
	Millis      int64    `json:"timeMillis"`
	Key         content  `json:"key"`
	Value       content  `json:"value"`
	Headers     []header `json:"headers"`
	MoreHeaders int      `json:"headersLeftOut,omitempty"`
	// KeyText finds the key again. It is empty if there is none, or it is too long for an address.
	KeyText string `json:"keyText,omitempty"`
}

func newRecord(t *topiclog.Topic, partition int, stored *log.Record, d detail) record {
	keyCodec, valueCodec := t.Codecs()
	r := record{
		Topic: t.Name(), Partition: partition, Offset: stored.Offset, Time: isoTime(stored.Time), Millis: stored.Time,
		Key: newContent(keyCodec, stored.Key, d), Value: newContent(valueCodec, stored.Value, d), Headers: []header{},
	}
	if stored.Key != nil && len(stored.Key) <= listed.textBytes {
		r.KeyText = cmp.Or(render.Key(keyCodec, stored.Key), emptyKey)
	}
	if d != whole {
		d.textBytes = listed.textBytes
		d.decodeBytes = listed.decodeBytes
	}
	for _, h := range stored.Headers[:min(len(stored.Headers), d.headers)] {
		r.Headers = append(r.Headers, header{render.Clip(h.Key, d.textBytes), newContent("", h.Value, d)})
	}
	r.MoreHeaders = len(stored.Headers) - len(r.Headers)
	return r
}

// isoTime stands in for time.Time, which JSON refuses beyond the year 9999.
func isoTime(millis int64) string { return clock.Time(millis).Format("2006-01-02T15:04:05.000Z") }

// Link returns the address of a route for this record.
func (r record) Link(route string) string {
	return link(route, "topic", r.Topic, "partition", strconv.Itoa(r.Partition), "offset", strconv.FormatInt(r.Offset, 10))
}

type recordView struct {
	record
	ArrivalMillis int64  `json:"arrivalMillis"`
	KeyCodec      string `json:"keyCodec"`
	ValueCodec    string `json:"valueCodec"`
	Older         string `json:"older,omitempty"`
	Newer         string `json:"newer,omitempty"`
}

func (v *recordView) heading() string {
	return fmt.Sprintf("%s/%d at %d", v.Topic, v.Partition, v.Offset)
}

func (c *console) record(r *request) (*recordView, error) {
	d := alone
	if r.json {
		d = whole
	}
	v, s := &recordView{}, &selection{}
	err := c.recordAt(r, func(t *topiclog.Topic, partition int, stored *log.Record) {
		v.record = newRecord(t, partition, stored, d)
		v.ArrivalMillis = stored.Arrival
		v.KeyCodec, v.ValueCodec = t.Codecs()
		s.topic = t
		s.first = partition
		s.last = partition
	})
	if err != nil {
		return nil, err
	}
	s.refresh(c.engine.Log())
	neighbour := func(from, to cursor, backward bool) (string, error) {
		h, err := s.lane(0, from, to, backward, 1).peek(r.Context())
		if h == nil {
			return "", err
		}
		return r.link("offset", strconv.FormatInt(h.offset, 10)), nil
	}
	if v.Older, err = neighbour(cursor{v.Offset}, s.start(), true); err != nil {
		return nil, err
	}
	v.Newer, err = neighbour(cursor{v.Offset + 1}, s.end(), false)
	return v, err
}

// value sends a record's value as it is stored, in a form that no browser runs.
func (c *console) value(w http.ResponseWriter, r *request) error {
	return c.recordAt(r, func(t *topiclog.Topic, partition int, stored *log.Record) {
		if stored.Value == nil {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%d-%d.bin"`, t.Name(), partition, stored.Offset))
		send(w, r, http.StatusOK, "application/octet-stream", stored.Value)
	})
}

// recordAt reads the parameters topic, partition and offset, and visits that record.
func (c *console) recordAt(r *request, visit func(t *topiclog.Topic, partition int, stored *log.Record)) error {
	t, err := c.engineTopic(r, "topic")
	if err != nil {
		return err
	}
	_, missing := r.required("offset")
	p, badPartition := r.number("partition", 0, 0, int64(t.Partitions()-1))
	offset, badOffset := r.number("offset", 0, 0, math.MaxInt64)
	bounds, err := t.Bounds(int(p))
	if err := cmp.Or(missing, badPartition, badOffset, err); err != nil {
		return err
	}
	if offset >= bounds.End {
		return errs.New(errs.NotFound, "%s/%d has no offset %d yet; its next record gets %d", t.Name(), p, offset, bounds.End)
	}
	reader, err := t.NewReader(int(p), offset)
	if err != nil {
		return err
	}
	defer reader.MoveTo(offset) // returns its buffer
	stored, err := reader.Next(offset + 1)
	if stored == nil {
		return cmp.Or(err, errs.New(errs.Trimmed, "%s/%d: offset %d was removed by compaction or erasure", t.Name(), p, offset))
	}
	visit(t, int(p), stored)
	return nil
}

// A detail bounds how much of a record is shown.
type detail struct {
	textBytes   int // of a key, a value or a header
	decodeBytes int // beyond which data is cut before it is decoded
	headers     int
}

var (
	listed = detail{textBytes: 1 << 10, decodeBytes: 256 << 10, headers: 8}
	alone  = detail{textBytes: 256 << 10, decodeBytes: 4 << 20, headers: math.MaxInt}
	whole  = detail{textBytes: math.MaxInt, decodeBytes: math.MaxInt, headers: math.MaxInt}
)

type content = admin.Content

func newContent(codec string, data []byte, d detail) content {
	v := content{Bytes: int64(len(data))}
	if len(data) > d.decodeBytes {
		v.Shown = render.Show(codec, render.Clip(data, d.textBytes))
		v.Clipped = true
	} else {
		v.Shown = render.Show(codec, data)
	}
	if len(v.Text) > d.textBytes {
		v.Text = strings.Clone(render.Clip(v.Text, d.textBytes))
		v.Clipped = true
	}
	if !v.Clipped && len(data) <= d.textBytes {
		v.Raw = bytes.Clone(data)
	}
	return v
}
