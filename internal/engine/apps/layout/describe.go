package layout

import (
	"cmp"
	"fmt"
)

// String describes the schema for people. No program should read it.
func (s Schema) String() string {
	text := s.DescribeKind()
	if key := s.KeyFormat(); key != "" {
		text += " of " + key
	}
	if ids := s.Codecs[IDs]; ids != "" {
		text += " by " + ids + " ids"
	}
	if values := s.DescribeValues(); values != "" {
		text += " to " + values
	}
	if input := cmp.Or(s.Codecs[Operands], s.Codecs[InputValues]); input != "" {
		text += " over " + input
	}
	if s.Streams > 0 {
		text += fmt.Sprintf(" over %d streams", s.Streams)
	}
	if times := s.DescribeTimes(InMillis); times != "" {
		text += " with " + times
	}
	return text
}

// DescribeKind returns words such as "table" or "left join of streams".
func (s Schema) DescribeKind() string {
	text := string(s.Kind)
	if s.Kind == KindForeignKeyJoin {
		text = "join by foreign " + keyFormat(s.Codecs[ForeignKeys], s.ForeignKeyWindows) + " key"
	}
	if s.Ranks > 0 {
		text += fmt.Sprintf(" %d", s.Ranks)
	}
	if s.Join != "" && s.Join != InnerJoin {
		text = string(s.Join) + " " + text
	}
	return text
}

// DescribeValues names the codec of the values, or both codecs of a join of streams.
func (s Schema) DescribeValues() string {
	if s.Kind == KindStreamJoin {
		return s.Codecs[LeftValues] + " and " + s.Codecs[RightValues]
	}
	return s.Codecs[Values]
}

// InMillis is the exact way for DescribeTimes to spell a duration.
func InMillis(millis int64) string { return fmt.Sprintf("%d ms", millis) }

// DescribeTimes returns the windows, grace and retention in words, or "" if the step has
// none. spell writes each duration that is not Forever.
func (s Settings) DescribeTimes(spell func(millis int64) string) string {
	orForever := func(millis int64) string {
		if millis == Forever {
			return "forever"
		}
		return spell(millis)
	}
	var text string
	switch {
	case s.Kind == KindVersioned:
		text = "history " + spell(s.HistoryMillis)
	case s.Kind == KindSuppression:
		text = "limit " + spell(s.LimitMillis)
	case s.Kind == KindDeduplication:
		text = "memory " + orForever(s.WithinMillis)
	case s.ExpiryMillis > 0 && s.ExpiresByWall:
		text = "expiry after " + spell(s.ExpiryMillis) + " of wall time"
	case s.ExpiryMillis > 0:
		text = "expiry after " + spell(s.ExpiryMillis) + " of stream time"
	case s.Kind == KindStreamJoin && s.Window == "":
		text = orForever(s.BeforeMillis) + " before, " + orForever(s.AfterMillis) + " after"
	case s.Window == HoppingWindows:
		text = "windows of " + spell(s.SizeMillis) + " every " + spell(s.AdvanceMillis)
	case s.Window == CalendarWindows:
		text = "windows of a " + s.Unit + " in " + s.Zone
	case s.Window == SlidingWindows:
		text = "sliding windows of " + spell(s.SizeMillis)
	case s.Window == SessionWindows:
		text = "sessions with gap " + spell(s.GapMillis)
	case s.Window == CustomWindows:
		text = "windows"
	}
	if s.HasGrace() {
		if text != "" {
			text += ", "
		}
		text += "grace " + orForever(s.GraceMillis)
	}
	if s.Window != "" && s.HasRows() && s.RetentionMillis != Forever {
		text += ", retained " + spell(s.RetentionMillis)
	}
	return text
}
