package topiclog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// settings is a topic's stored description.
type settings struct {
	Name       string     `json:"name"`
	Config     log.Config `json:"config"`
	KeyCodec   string     `json:"keyCodec,omitempty"`
	ValueCodec string     `json:"valueCodec,omitempty"`
	Types      Types      `json:"types,omitzero"`
	// Mixed is set once a writer that has no structure to record, such as a Kafka client,
	// has added to values that have one.
	Mixed bool `json:"mixed,omitempty"`
	// Overrides is nil until Configure has changed a setting.
	Overrides *overrides `json:"overrides,omitempty"`
	Owner     Owner      `json:"owner,omitzero"`
	// Rehashed is set once partitions were added to a topic that had records,
	// after which a key may be in several.
	Rehashed bool `json:"rehashed,omitempty"`
	// UID tells the topic from any other, in any database but a copy of this one.
	UID string `json:"uid,omitempty"`
	// Source identifies the topic that this one mirrors, until it is promoted.
	Source string `json:"source,omitempty"`
}

// overrides are the settings that Configure has changed, which no declaration
// changes again. They are replaced, never changed.
type overrides struct {
	// Fields names them as Config does.
	Fields []string `json:"fields"`
	// Before has what each of them was until then, which is what a program that
	// has not been edited since still declares.
	Before log.Config `json:"before"`
}

func (o *overrides) has(field string) bool { return o != nil && slices.Contains(o.Fields, field) }

// with returns o and the settings in which want differs from have.
func (o *overrides) with(have, want log.Config) *overrides {
	for _, s := range declarable {
		if o.has(s.name) || s.same(have, want) {
			continue
		}
		next := *cmp.Or(o, &overrides{})
		next.Fields = append(slices.Clone(next.Fields), s.name)
		s.copy(&next.Before, have)
		o = &next
	}
	return o
}

// storedSettings is the JSON of settings.
type storedSettings struct {
	plainSettings
	// NamesSnappy tells a topic that asks for snappy from one of format 1, which stored that as its default.
	NamesSnappy bool `json:"namesSnappy,omitempty"`
}

// plainSettings lacks the methods of settings.
type plainSettings settings

// MarshalJSON implements json.Marshaler.
func (s settings) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSettings{plainSettings(s), s.Config.Compression == log.Snappy})
}

func decodeSettings(value []byte) (s settings, ok bool) {
	var stored storedSettings
	ok = json.Unmarshal(value, &stored) == nil
	s = settings(stored.plainSettings)
	if s.Config.Compression == log.Snappy && !stored.NamesSnappy {
		s.Config.Compression = log.ProducerCompression
	}
	if s.Config.RetainFor > 0 {
		s.Config.RetainFor = max(s.Config.RetainFor, time.Millisecond)
	}
	ok = ok && Validate(s.Name, s.Config) == nil && s.Config.Partitions > 0
	s.Config = s.Config.WithDefaults()
	return s, ok
}

// configured returns s with its Config replaced, or why it cannot be.
func (s settings) configured(want log.Config, hasRecords bool) (settings, error) {
	if err := Validate(s.Name, want); err != nil {
		return s, err
	}
	have := s.Config
	want.Partitions = cmp.Or(want.Partitions, have.Partitions)
	want = want.WithDefaults()
	grows := want.Partitions > have.Partitions
	if grows && s.Source != "" {
		return s, errs.New(errs.ReadOnly, "topic %s mirrors another; add partitions to that one, or promote this one first", s.Name)
	}
	// A topic that has had a writer may have records on their way.
	s.Rehashed = s.Rehashed || grows && (hasRecords || s.KeyCodec != "")

	var problem string
	switch {
	case want.Partitions < have.Partitions:
		problem = fmt.Sprintf("has %d partitions, and cannot go down to %d", have.Partitions, want.Partitions)
	case grows && (have.Compact || have.IndexKeys):
		problem = "cannot have more partitions, because a key of a compacted or indexed topic must stay in one"
	case want.IndexKeys != have.IndexKeys:
		problem = "cannot have IndexKeys changed"
	case want.Compact && s.Rehashed:
		problem = "cannot be compacted, because partitions were added and a key may now be in several"
	default:
		s.Config = want
		s.Overrides = s.Overrides.with(have, want)
		return s, nil
	}
	return s, errs.New(errs.Invalid, "topic %s %s; copy it into a new topic instead", s.Name, problem)
}
