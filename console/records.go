package console

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/partition"
)

// selection reads the parameters topic, partition and key.
func (c *console) selection(r *request) (*selection, error) {
	t, err := c.engineTopic(r, "topic")
	if err != nil {
		return nil, err
	}
	s := &selection{topic: t}
	if s.first, s.last, err = parsePartitions(r.query.Get("partition"), t.Partitions()); err != nil {
		return nil, err
	}
	if key := r.query.Get("key"); key != "" {
		if err := s.narrowTo(r.Context(), key); err != nil {
			return nil, err
		}
	}
	s.refresh(c.engine.Log())
	return s, nil
}

// narrowTo selects a key. An index says which partition has it, whichever was asked for.
func (s *selection) narrowTo(ctx context.Context, typed string) (err error) {
	keyCodec, _ := s.topic.Codecs()
	if s.keys, err = render.Readings(keyCodec, typed); err != nil {
		return err
	}
	if typed == emptyKey {
		s.keys = [][]byte{{}}
	}
	s.indexed = s.topic.Config().IndexKeys
	if !s.indexed {
		return nil
	}
	for i, found := 0, false; i < len(s.keys) && !found && err == nil; i++ {
		err = s.topic.Latest(ctx, s.keys[i], func(int, *log.Record) {
			s.keys = s.keys[i : i+1]
			found = true
		})
	}
	s.first = partition.Hash(s.keys[0], s.topic.Partitions())
	s.last = s.first
	return err
}

// parsePartitions reads one partition, a range of them, or nothing for the first maxLanes.
func parsePartitions(text string, partitions int) (first, last int, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, maxLanes - 1, nil
	}
	from, to, _ := strings.Cut(text, "-")
	first, badFirst := strconv.Atoi(from)
	last, badLast := strconv.Atoi(cmp.Or(to, from))
	if badFirst != nil || badLast != nil || first > last || last >= partitions || last-first >= maxLanes {
		return 0, 0, errs.New(errs.Invalid, "partition is %.40q; use one from 0 to %d, or a range of at most %d such as 0-%d",
			text, partitions-1, maxLanes, min(partitions, maxLanes)-1)
	}
	return first, last, nil
}

// origin returns where a page begins, and which way it goes from there.
func (s *selection) origin(r *request) (from cursor, backward bool, err error) {
	given := slices.DeleteFunc([]string{"before", "after", "offset", "time"}, func(name string) bool { return r.query.Get(name) == "" })
	if len(given) > 1 {
		return nil, false, errs.New(errs.Invalid, "both %s and %s say where to begin; give only one", given[0], given[1])
	}
	if len(given) == 0 {
		if r.query.Get("order") == "oldest" {
			return s.start(), false, nil
		}
		return s.end(), true, nil
	}
	switch text := r.query.Get(given[0]); given[0] {
	case "offset":
		offset, err := r.number("offset", 0, 0, math.MaxInt64)
		return s.at(func(int) int64 { return offset }), false, err
	case "time":
		millis, err := parseMillis(text)
		offsets := make([]int64, len(s.bounds))
		for i := 0; i < len(offsets) && err == nil; i++ {
			offsets[i], err = s.topic.OffsetAt(r.Context(), s.first+i, millis)
		}
		return s.at(func(i int) int64 { return offsets[i] }), false, err
	default:
		from, err = s.parseCursor(text)
		return from, given[0] == "before", err
	}
}

// order is newest first unless the page jumps to a place, to read on from there.
func (r *request) order() (string, error) {
	switch order := r.query.Get("order"); {
	case order == "newest" || order == "oldest":
		return order, nil
	case order != "":
		return "", errs.New(errs.Invalid, "order is %.40q; use newest or oldest", order)
	case r.query.Get("offset") != "" || r.query.Get("time") != "":
		return "oldest", nil
	}
	return "newest", nil
}

// A search says how a key was looked for.
type search struct {
	Indexed bool  `json:"indexed"`
	Scanned int64 `json:"scanned"`
	// Left counts the offsets that lie ahead, and Continue leads to them if the scan
	// ended before the page was full.
	Left     int64  `json:"offsetsLeft"`
	Continue string `json:"continue,omitempty"`
}

type recordsView struct {
	Topic          string   `json:"topic"`
	FirstPartition int      `json:"firstPartition"`
	LastPartition  int      `json:"lastPartition"`
	Partitions     int      `json:"partitionCount"`
	Order          string   `json:"order"`
	Records        []record `json:"records"`
	Search         *search  `json:"search,omitempty"`
	Older          string   `json:"older,omitempty"`
	Newer          string   `json:"newer,omitempty"`
	NextPartitions string   `json:"nextPartitions,omitempty"`
	Tail           string   `json:"tail"`

	Newest, Oldest string       `json:"-"`
	Summary        topicSummary `json:"-"`
	Form           url.Values   `json:"-"`
	Limit          int          `json:"-"`
}

func (v *recordsView) heading() string { return v.Topic }

// Choices lists the partitions for a menu, unless there are too many.
func (v *recordsView) Choices() (choices []string) {
	if v.Partitions <= maxLanes && !strings.Contains(v.Form.Get("partition"), "-") {
		for p := range v.Partitions {
			choices = append(choices, strconv.Itoa(p))
		}
	}
	return choices
}

func (c *console) records(r *request) (*recordsView, error) {
	s, err := c.selection(r)
	if err != nil {
		return nil, err
	}
	v := &recordsView{
		Topic: s.topic.Name(), FirstPartition: s.first, LastPartition: s.first + len(s.bounds) - 1, Partitions: s.topic.Partitions(),
		Form: r.query,
	}
	t, err := c.findTopic(r, "topic")
	if err != nil {
		return nil, err
	}
	v.Summary = summariseTopic(t, c.history.visit(), c.now())
	if v.Order, err = r.order(); err != nil {
		return nil, err
	}
	if v.Limit, err = r.limit(defaultLimit); err != nil {
		return nil, err
	}
	from, backward, err := s.origin(r)
	if err != nil {
		return nil, err
	}
	ahead := s.end()
	behind := s.start()
	if backward {
		ahead, behind = behind, ahead
	}
	w, err := s.walk(r.Context(), from, ahead, backward, v.Limit)
	if err != nil {
		return nil, err
	}
	if v.Records, err = s.fetch(w.found); err != nil {
		return nil, err
	}
	if v.Order == "newest" {
		slices.Reverse(v.Records)
	}
	back, err := s.walk(r.Context(), from, behind, !backward, 0)
	if err != nil {
		return nil, err
	}
	if backward {
		v.addLinks(r, s, w.reached, from, w.more, back.more)
	} else {
		v.addLinks(r, s, from, w.reached, back.more, w.more)
	}
	if s.keys != nil {
		v.Search = &search{Indexed: s.indexed, Scanned: int64(w.scanned)}
		if w.more {
			v.Search.Left = w.reached.distance(ahead)
		}
		if w.more && len(w.found) < v.Limit {
			v.Search.Continue = v.Newer
			if backward {
				v.Search.Continue = v.Older
			}
		}
	}
	return v, nil
}

// addLinks is for a page that covers the records between two cursors.
func (v *recordsView) addLinks(r *request, s *selection, low, high cursor, older, newer bool) {
	to := func(route string, pairs ...string) string {
		pairs = append([]string{"before", "", "after", "", "offset", "", "time", "", "order", ""}, pairs...)
		return linkWith(r.inKind(route), r.query, pairs...)
	}
	v.Newest, v.Oldest, v.Tail = to("records"), to("records", "order", "oldest"), to("tail", "after", high.String())
	if older {
		v.Older = to("records", "before", low.String(), "order", v.Order)
	}
	if newer {
		v.Newer = to("records", "after", high.String(), "order", v.Order)
	}
	if next := v.LastPartition + 1; len(s.bounds) == maxLanes && next < v.Partitions {
		v.NextPartitions = r.link("before", "", "after", "", "partition", fmt.Sprintf("%d-%d", next, min(next+maxLanes, v.Partitions)-1))
	}
}

func (c *console) engineTopic(r *request, parameter string) (*topiclog.Topic, error) {
	name, err := r.required(parameter)
	if err != nil {
		return nil, err
	}
	return c.engine.Log().Topic(name)
}
