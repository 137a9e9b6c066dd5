package topiclog

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Source identifies what the topic mirrors. It is empty unless the topic is a mirror,
// which takes records only through a Copy.
func (t *Topic) Source() string { return t.visible.Load().Source }

func (t *Topic) isMirror() error {
	return errs.New(errs.ReadOnly, "topic %s mirrors another; write to that one, or promote this one first", t.name)
}

// Mirror returns the mirror of the topic that source identifies and d describes. It
// creates one, or makes one of a topic that was never written. An existing mirror
// keeps its settings, but gains partitions and the names of codecs.
func (l *Log) Mirror(ctx context.Context, d Declaration, source string) (*Topic, error) {
	if err := Validate(d.Name, d.Config); err != nil {
		return nil, err
	}
	if t, err := l.Topic(d.Name); err == nil {
		if have := t.visible.Load().settings; have.Source == source && have.Config.Partitions == d.Config.Partitions &&
			have == have.updatedFrom(d) {
			return t, nil
		}
	}
	return l.define(ctx, d.Name, func(t *Topic) (settings, error) {
		fresh := settings{Name: d.Name, Config: d.Config.WithDefaults(), Source: source}.updatedFrom(d)
		var problem string
		switch {
		case t == nil:
			return fresh, nil
		case t.accepted.Source == source && t.accepted.Config.Partitions <= fresh.Config.Partitions:
			return t.accepted.updatedFrom(d), nil
		case t.accepted.Source != source && slices.ContainsFunc(t.accepted.partitions, func(p *partitionLog) bool { return p.accepted.End > 0 }):
			problem = "has records of its own, or was promoted"
			if t.accepted.Source != "" {
				problem = "mirrors another topic than the source's of that name, which may have been recreated"
			}
		case t.accepted.Config.Partitions > fresh.Config.Partitions:
			problem = "has more partitions than its source"
		default:
			fresh.UID = t.accepted.UID
			return fresh, nil
		}
		return settings{}, errs.New(errs.Conflict, "topic %s %s; to mirror it afresh, delete it here", d.Name, problem)
	})
}

func (s settings) updatedFrom(d Declaration) settings {
	if d.Config.Partitions > s.Config.Partitions {
		s.Config.Partitions = d.Config.Partitions
		s.Rehashed = true
	}
	s.KeyCodec = cmp.Or(s.KeyCodec, d.KeyCodec)
	s.ValueCodec = cmp.Or(s.ValueCodec, d.ValueCodec)
	return s
}

// KeepAsMuchAs gives a mirror each of its source's settings by which that keeps more, but for
// those that Configure has changed here. It does nothing to a topic that is no mirror.
func (t *Topic) KeepAsMuchAs(ctx context.Context, source log.Config) error {
	if err := Validate(t.name, source); err != nil {
		return err
	}
	source = source.WithDefaults()
	if have := t.visible.Load().settings; have == have.keepingAsMuchAs(source) {
		return nil
	}
	_, err := t.log.define(ctx, t.name, func(now *Topic) (settings, error) {
		if now != t {
			return settings{}, t.Err()
		}
		return t.accepted.keepingAsMuchAs(source), nil
	})
	return err
}

func (s settings) keepingAsMuchAs(source log.Config) settings {
	for _, setting := range declarable {
		if s.Source != "" && !s.Overrides.has(setting.name) && setting.keepsLess(s.Config, source) {
			setting.copy(&s.Config, source)
		}
	}
	if longest := &s.Config.MaxCompactionLag; *longest > 0 {
		*longest = max(*longest, s.Config.MinCompactionLag)
	}
	return s
}

// SeqReaching returns a Seq by which a partition had given out every offset before next. While
// CheckSeq passes it, none of them has been given out again. It is that of the record before
// next or, if that is gone, of the first one after it.
func (t *Topic) SeqReaching(partition int, next int64) (log.Seq, error) {
	p, err := t.partition(partition)
	if err != nil || next <= 0 {
		return log.Seq{}, err
	}
	state := p.published()
	if state.aborted == state.End { // The last offsets were given out after its newest record.
		state.newest = t.log.LatestSeq()
	}
	if next >= state.End && !state.newest.IsZero() {
		return state.newest, nil
	}
	reader := Reader{partition: p, next: max(next-1, state.Start), oldest: true}
	defer reader.release()
	record, err := reader.Peek(state.End)
	if record == nil {
		return state.newest, err
	}
	return record.Seq, nil
}

// Promote makes a mirror an ordinary topic, for good. It does nothing to one that is.
func (t *Topic) Promote(ctx context.Context) error {
	_, err := t.log.define(ctx, t.name, func(now *Topic) (settings, error) {
		if now != t {
			return settings{}, t.Err()
		}
		promoted := t.accepted.settings
		promoted.Source = ""
		return promoted, nil
	})
	return err
}

// A Copy is what one commit adds to one partition of a mirror: records at the offsets
// and times that they have in the source. Add records, Seal it, then commit it as a
// store op. It is not safe for concurrent use.
type Copy struct {
	append    *Append
	partition *partitionLog
	from, end int64
	state     partitionState
}

// NewCopy returns a Copy that is refused unless the partition then ends at from.
func (t *Topic) NewCopy(partition int, from int64) (*Copy, error) {
	p, err := t.partition(partition)
	if err != nil {
		return nil, err
	}
	c := &Copy{append: t.NewAppend(), partition: p, from: from, end: from}
	c.append.copies = true
	return c, nil
}

// Add copies r, whose offset is past all before it. The source has admitted it, so
// only the format's limits apply.
func (c *Copy) Add(r log.Entry) error {
	switch {
	case r.Offset < c.end || r.Offset == math.MaxInt64:
		return errs.New(errs.Invalid, "%s: the source gave offset %d where %d or a later one was due", c.partition, r.Offset, c.end)
	case r.Size() > LargestMaxRecordBytes || len(r.Headers) > maxHeaders:
		return errs.New(errs.TooLarge, "%s: the source's record at offset %d is over the limit of %d bytes or %d headers",
			c.partition, r.Offset, LargestMaxRecordBytes, maxHeaders)
	}
	into := c.append.newest(c.partition.index)
	if into == nil || into.full || r.Offset-into.base > math.MaxInt32 {
		into = c.append.start(c.partition.index)
		into.base = r.Offset
	}
	c.end = r.Offset + 1
	r.Offset -= into.base
	c.append.put(into, &r).Compress()
	return nil
}

// SkipTo says that the source has no more records before end.
func (c *Copy) SkipTo(end int64) { c.end = max(c.end, end) }

// End returns where the partition ends once c is committed.
func (c *Copy) End() int64 { return c.end }

// Size returns the uncompressed size of the records so far.
func (c *Copy) Size() int { return c.append.size }

// Seal is as for an Append.
func (c *Copy) Seal() { c.append.Seal() }

// Check implements store.Op.
func (c *Copy) Check(w *store.Writer) error {
	switch t := c.partition.topic; {
	case t.Err() != nil:
		return t.Err()
	case t.accepted.Source == "":
		return errs.New(errs.Conflict, "topic %s was promoted, and mirrors nothing any more", t.name)
	case c.partition.accepted.End != c.from:
		return errs.New(errs.Conflict, "%s ends at offset %d, not %d; run one mirror at a time", c.partition, c.partition.accepted.End, c.from)
	}
	return c.append.Check(w)
}

// Apply implements store.Op.
func (c *Copy) Apply(w *store.Writer) {
	c.append.Apply(w)
	c.state = c.partition.accepted
	if c.state.End < c.end {
		c.partition.accepted.End = c.end
		c.state = c.partition.save(w)
	}
}

// Publish implements store.Op.
func (c *Copy) Publish() {
	c.partition.visible = c.state
	c.partition.topic.log.notify(c.partition.topic.name)
}
