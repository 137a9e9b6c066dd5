package console

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/timetext"
)

// The values of the parameter order.
const (
	newestFirst = "newest"
	oldestFirst = "oldest"
)

// maxMenuItems is the most partitions that the form offers in a menu. For more, it has a text field.
const maxMenuItems = 100

type recordsView struct {
	Topic      string         `json:"topic"`
	Partitions int            `json:"partitionCount"`
	Order      string         `json:"order"`
	Records    []admin.Record `json:"records"`
	Search     *search        `json:"search,omitempty"`
	// Here shows the same records again, also after more have been written.
	Here         string `json:"here"`
	Older        string `json:"older,omitempty"`
	Newer        string `json:"newer,omitempty"`
	NewerOffsets int64  `json:"newerOffsets"`
	Tail         string `json:"tail"`

	Newest, Oldest string        `json:"-"`
	Summary        topicSummary  `json:"-"`
	Form           url.Values    `json:"-"`
	Limit          int           `json:"-"`
	Last           streambed.Seq `json:"-"`
}

// A search says how a key was looked for.
type search struct {
	Indexed bool  `json:"indexed"`
	Scanned int64 `json:"scanned"`
	// Left counts the offsets that lie ahead. Continue leads to them if the search
	// ended before the page was full.
	Left     int64  `json:"offsetsLeft"`
	Continue string `json:"continue,omitempty"`
}

func (v *recordsView) heading() string { return v.Topic }

// Choices lists the partitions for a menu. It lists none if there are too many, or if the
// form has something that the menu could not show, such as a range.
func (v *recordsView) Choices() (choices []string) {
	if v.Partitions > maxMenuItems {
		return nil
	}
	for p := range v.Partitions {
		choices = append(choices, strconv.Itoa(p))
	}
	if chosen := v.Form.Get("partition"); chosen != "" && !slices.Contains(choices, chosen) {
		return nil
	}
	return choices
}

// OffsetsAreRecords reports whether each new offset is a record that the list would show.
func (v *recordsView) OffsetsAreRecords() bool { return v.Search == nil && !v.Summary.Compact }

// records returns its view also with a mistake in the form.
func (c *console) records(r *request) (*recordsView, error) {
	past := c.history.visit()
	t, err := c.findTopic(r, "topic")
	if err != nil {
		return nil, err
	}
	v := &recordsView{Topic: t.Name, Partitions: len(t.Partitions), Summary: summariseTopic(t, past, c.now()), Form: r.query}
	if v.Order, err = r.order(); err != nil {
		return v, err
	}
	q, err := r.recordQuery(t)
	if err != nil {
		return v, err
	}
	page, err := c.service.Records(r.Context(), q)
	if err != nil {
		return v, err
	}
	v.Records = page.Records
	if v.Order == newestFirst {
		slices.Reverse(v.Records)
	}
	v.Limit = q.Limit
	v.Last = page.Last
	v.NewerOffsets = page.NewerOffsets
	v.addLinks(r, q, page)
	if q.Key != nil {
		v.addSearch(q, page)
	}
	return v, nil
}

// listLink returns the address of a route for the records that r selects, without r's place among them.
func (r *request) listLink(route string, pairs ...string) string {
	selection := url.Values{}
	for _, name := range []string{"topic", "partition", "key", "limit"} {
		if value := r.query.Get(name); value != "" {
			selection.Set(name, value)
		}
	}
	return linkWith(r.sameFormat(route), selection, pairs...)
}

func readsForward(q admin.RecordQuery) bool {
	return q.After != nil || q.Offset != nil || q.TimeMillis != nil
}

func (v *recordsView) addLinks(r *request, q admin.RecordQuery, page admin.RecordPage) {
	v.Newest = r.listLink("records")
	v.Oldest = r.listLink("records", "order", oldestFirst)
	v.Tail = r.listLink("tail", "after", page.Last.String())
	v.Here = r.link("tail", "")
	// The newest page is the only one that new records would move.
	if q.Before == nil && !readsForward(q) && !page.Last.IsZero() {
		v.Here = r.listLink("records", "before", page.End.String())
	}
	if page.Older != nil {
		v.Older = r.listLink("records", "before", page.Older.String(), "order", v.Order)
	}
	if page.Newer != nil {
		v.Newer = r.listLink("records", "after", page.Newer.String(), "order", v.Order)
	}
}

func (v *recordsView) addSearch(q admin.RecordQuery, page admin.RecordPage) {
	v.Search = &search{Indexed: page.Indexed, Scanned: page.Scanned, Left: page.OlderOffsets, Continue: v.Older}
	if readsForward(q) {
		v.Search.Left = page.NewerOffsets
		v.Search.Continue = v.Newer
	}
	if len(page.Records) == q.Limit {
		v.Search.Continue = ""
	}
}

// order is newest first, unless the page jumps to an offset or a time to read on from there.
func (r *request) order() (string, error) {
	switch order := r.query.Get("order"); {
	case order == newestFirst || order == oldestFirst:
		return order, nil
	case order != "":
		return "", errs.New(errs.Invalid, "order is %.40q; use newest or oldest", order)
	case r.query.Get("offset") != "" || r.query.Get("time") != "":
		return oldestFirst, nil
	}
	return newestFirst, nil
}

func (r *request) recordQuery(t admin.Topic) (admin.RecordQuery, error) {
	selection, badSelection := r.selection(t)
	limit, badLimit := r.limit(defaultLimit)
	before, badBefore := parseSeq(r.query.Get("before"))
	after, badAfter := parseSeq(r.query.Get("after"))
	offset, badOffset := r.number("offset", -1, 0, math.MaxInt64)
	millis, badTime := parseMillis(r.query.Get("time"))
	q := admin.RecordQuery{Selection: selection, Before: before, After: after, TimeMillis: millis, Limit: limit}
	if offset >= 0 {
		q.Offset = &offset
	}
	if q.Before == nil && !readsForward(q) && r.query.Get("order") == oldestFirst {
		q.After = &streambed.Seq{}
	}
	return q, cmp.Or(badSelection, badLimit, badBefore, badAfter, badOffset, badTime)
}

// selection reads the parameters partition and key.
func (r *request) selection(t admin.Topic) (admin.Selection, error) {
	partitions, err := parsePartitions(r.query.Get("partition"), len(t.Partitions))
	return admin.Selection{Topic: t.Name, Partitions: partitions, Key: r.optional("key")}, err
}

// parsePartitions reads one of count partitions, or a range of them. For a blank it returns nil.
func parsePartitions(text string, count int) (partitions []int, _ error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	from, to, _ := strings.Cut(text, "-")
	first, badFirst := strconv.Atoi(from)
	last, badLast := strconv.Atoi(cmp.Or(to, from))
	if badFirst != nil || badLast != nil || first > last || last >= count {
		return nil, errs.New(errs.Invalid, "partition is %.40q; use one from 0 to %d, or a range such as 0-%[2]d", text, count-1)
	}
	for p := first; p <= last; p++ {
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// parseSeq reads a place from a page's links. For a blank it returns nil.
func parseSeq(text string) (*streambed.Seq, error) {
	if text == "" {
		return nil, nil
	}
	seq := new(streambed.Seq)
	return seq, seq.UnmarshalText([]byte(text))
}

// parseMillis reads a time in any spelling that the loader takes. For a blank it returns nil.
func parseMillis(text string) (*int64, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	t, err := timetext.Parse(text)
	if err != nil {
		return nil, errs.New(errs.Invalid, "the time %w", err)
	}
	return new(t.UnixMilli()), nil
}
