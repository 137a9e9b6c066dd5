package log

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/batch"
	"github.com/streambed/streambed/internal/errs"
)

// The limits on a Config.
const (
	MaxPartitions         = 10_000
	LargestMaxRecordBytes = 60 << 20 // with its framing, fits in batch.MaxBytes
)

const (
	maxNameLen            = 249 // Kafka's
	maxHeaders            = 10_000
	defaultMaxRecordBytes = 16 << 20

	defaultTombstoneRetention = 24 * time.Hour
	defaultMinDirtyRatio      = 0.5
	forever                   = -1
)

// Compression names how a topic's batches are compressed. Its values are the
// constants of package streambed; the empty one means no opinion.
type Compression string

var compressions = map[Compression]batch.Compression{
	"none": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
}

// Config is streambed.TopicConfig, which documents its fields. The tags are
// part of the stored format.
type Config struct {
	Partitions          int           `json:"partitions"`
	Compact             bool          `json:"compact,omitempty"`
	IndexKeys           bool          `json:"indexKeys,omitempty"`
	RetainFor           time.Duration `json:"retainFor"`
	RetainBytes         int64         `json:"retainBytes"`
	RetainTombstonesFor time.Duration `json:"retainTombstonesFor"`
	MinCompactionLag    time.Duration `json:"minCompactionLag,omitempty"`
	MinDirtyRatio       float64       `json:"minDirtyRatio"`
	Compression         Compression   `json:"compression"`
	ArrivalTime         bool          `json:"arrivalTime,omitempty"`
	MaxRecordBytes      int           `json:"maxRecordBytes"`
}

var defaults = Config{
	Partitions: 1, RetainFor: forever, RetainBytes: forever, RetainTombstonesFor: defaultTombstoneRetention,
	MinDirtyRatio: defaultMinDirtyRatio, Compression: "snappy", MaxRecordBytes: defaultMaxRecordBytes,
}

// WithDefaults returns c with the default wherever it has no opinion.
func (c Config) WithDefaults() Config { return c.over(defaults) }

// over returns c with base's settings wherever c has no opinion.
func (c Config) over(base Config) Config {
	return Config{
		Partitions:          cmp.Or(c.Partitions, base.Partitions),
		Compact:             c.Compact || base.Compact,
		IndexKeys:           c.IndexKeys || base.IndexKeys,
		RetainFor:           cmp.Or(c.RetainFor, base.RetainFor),
		RetainBytes:         cmp.Or(c.RetainBytes, base.RetainBytes),
		RetainTombstonesFor: cmp.Or(c.RetainTombstonesFor, base.RetainTombstonesFor),
		MinCompactionLag:    cmp.Or(c.MinCompactionLag, base.MinCompactionLag),
		MinDirtyRatio:       cmp.Or(c.MinDirtyRatio, base.MinDirtyRatio),
		Compression:         cmp.Or(c.Compression, base.Compression),
		ArrivalTime:         c.ArrivalTime || base.ArrivalTime,
		MaxRecordBytes:      cmp.Or(c.MaxRecordBytes, base.MaxRecordBytes),
	}
}

// Merge returns what two declarations of a topic say together, or the first setting
// on which they differ. Declaring fewer partitions is no difference, as ever.
func Merge(name string, a, b Config) (Config, error) {
	a.Partitions = max(a.Partitions, b.Partitions)
	b.Partitions = a.Partitions
	other := reflect.ValueOf(b.over(a))
	for field, one := range reflect.ValueOf(a.over(b)).Fields() {
		if two := other.FieldByIndex(field.Index); !one.Equal(two) {
			return a, errs.New(errs.Invalid, "topic %s is declared twice, with %s %s and %s; give it one value",
				name, field.Name, spell(one), spell(two))
		}
	}
	return a.over(b), nil
}

// spell returns a setting as a program would write it.
func spell(setting reflect.Value) string {
	if setting.CanInt() && setting.Int() == forever {
		return "Forever"
	}
	return fmt.Sprint(setting)
}

// Validate reports a topic's name or setting that is out of range.
func Validate(name string, c Config) error {
	if err := validateName(name); err != nil {
		return err
	}
	var problem string
	_, knownCompression := compressions[c.Compression]
	switch {
	case c.Partitions < 0 || c.Partitions > MaxPartitions:
		problem = fmt.Sprintf("Partitions is %d; use 1 to %d", c.Partitions, MaxPartitions)
	case c.RetainFor < forever, 0 < c.RetainFor && c.RetainFor < time.Millisecond: // a number without its unit
		problem = fmt.Sprintf("RetainFor is %v; use a millisecond or more, such as 7 * 24 * time.Hour, or Forever", c.RetainFor)
	case c.RetainBytes < forever:
		problem = fmt.Sprintf("RetainBytes is %d; use a positive size, or Forever", c.RetainBytes)
	case c.RetainTombstonesFor < forever:
		problem = fmt.Sprintf("RetainTombstonesFor is %v; use a positive time, or Forever", c.RetainTombstonesFor)
	case c.MinCompactionLag < 0:
		problem = fmt.Sprintf("MinCompactionLag is %v; it cannot be negative", c.MinCompactionLag)
	case !(c.MinDirtyRatio >= 0 && c.MinDirtyRatio <= 1):
		problem = fmt.Sprintf("MinDirtyRatio is %v; use a share between 0 and 1", c.MinDirtyRatio)
	case c.Compression != "" && !knownCompression:
		problem = fmt.Sprintf("Compression is %q; use snappy, lz4, zstd, gzip or none", c.Compression)
	case c.MaxRecordBytes < 0 || c.MaxRecordBytes > LargestMaxRecordBytes:
		problem = fmt.Sprintf("MaxRecordBytes is %d; use 1 to %d", c.MaxRecordBytes, LargestMaxRecordBytes)
	default:
		return nil
	}
	return errs.New(errs.Invalid, "topic %s: %s", name, problem)
}

// validateName applies Kafka's rule, so that any topic can be moved to Kafka.
func validateName(name string) error {
	illegal := strings.ContainsFunc(name, func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	})
	if illegal || name == "" || name == "." || name == ".." || len(name) > maxNameLen {
		return errs.New(errs.Invalid,
			`%.300q is not a topic name; use 1 to %d ASCII letters, digits, '.', '_' and '-', other than "." and ".."`,
			name, maxNameLen)
	}
	return nil
}

// A Declaration is what a program says about a topic that it uses.
type Declaration struct {
	Name   string
	Config Config
	// KeyCodec and ValueCodec are the names of a writer's codecs. The first that a
	// topic is given stay with it, for tools to decode by and later writers to fit.
	KeyCodec, ValueCodec string
}

// settings is a topic's stored description.
type settings struct {
	Name       string `json:"name"`
	Config     Config `json:"config"`
	KeyCodec   string `json:"keyCodec,omitempty"`
	ValueCodec string `json:"valueCodec,omitempty"`
	// Rehashed is set once partitions were added to a topic that had records,
	// after which a key may be in several.
	Rehashed bool `json:"rehashed,omitempty"`
	// UID tells the topic from any other, in any database but a copy of this one.
	UID string `json:"uid,omitempty"`
	// Source identifies the topic that this one mirrors, until it is promoted.
	Source string `json:"source,omitempty"`
}

func decodeSettings(value []byte) (s settings, ok bool) {
	ok = json.Unmarshal(value, &s) == nil
	if s.Config.RetainFor > 0 {
		s.Config.RetainFor = max(s.Config.RetainFor, time.Millisecond)
	}
	ok = ok && Validate(s.Name, s.Config) == nil && s.Config.Partitions > 0
	s.Config = s.Config.over(defaults)
	return s, ok
}

// declared returns s with d applied, or why d does not fit the topic. Only what
// is harmless to other users of the topic is applied.
func (s settings) declared(d Declaration) (settings, error) {
	var problem string
	switch have, want := s.Config, d.Config; {
	case want.Partitions > have.Partitions && (have.Compact || have.IndexKeys):
		problem = fmt.Sprintf("is declared with %d partitions, but has %d, and its keys must stay in theirs; "+
			"declare %[2]d, or copy it into a new topic", want.Partitions, have.Partitions)
	case want.Partitions > have.Partitions:
		problem = fmt.Sprintf("is declared with %d partitions, but has %d; add them with DB.AddPartitions, or declare %[2]d",
			want.Partitions, have.Partitions)
	case want.Compact && !have.Compact:
		problem = "is declared with Compact, but exists without it; turn it on with DB.ConfigureTopic"
	case want.IndexKeys && !have.IndexKeys:
		problem = "is declared with IndexKeys, but exists without it; copy it into a new topic that has IndexKeys"
	case clash(s.KeyCodec, d.KeyCodec):
		problem = otherCodec("keys", s.KeyCodec, d.KeyCodec)
	case clash(s.ValueCodec, d.ValueCodec):
		problem = otherCodec("values", s.ValueCodec, d.ValueCodec)
	default:
		want.Partitions = have.Partitions
		s.Config = want.over(have)
		s.KeyCodec, s.ValueCodec = cmp.Or(s.KeyCodec, d.KeyCodec), cmp.Or(s.ValueCodec, d.ValueCodec)
		return s, nil
	}
	return s, errs.New(errs.Invalid, "topic %s %s", s.Name, problem)
}

// clash reports whether two codecs cannot share a topic. Strings and bytes can hold any
// encoding, so they clash with none.
func clash(have, want string) bool {
	raw := func(codec string) bool { return codec == "" || codec == "string" || codec == "bytes" }
	return have != want && !raw(have) && !raw(want)
}

func otherCodec(fields, have, want string) string {
	return fmt.Sprintf("has %s %s, but is declared with %s; give it the same type and codec, or use another topic", have, fields, want)
}

// CheckKeyCodec reports a codec under which none of the topic's keys would be found.
func (t *Topic) CheckKeyCodec(name string) error {
	if have, _ := t.Codecs(); clash(have, name) {
		return errs.New(errs.Invalid, "topic %s %s", t.name, otherCodec("keys", have, name))
	}
	return nil
}

// configured returns s with its Config replaced, or why it cannot be.
func (s settings) configured(want Config, hasRecords bool) (settings, error) {
	if err := Validate(s.Name, want); err != nil {
		return s, err
	}
	have := s.Config
	want.Partitions = cmp.Or(want.Partitions, have.Partitions)
	want = want.over(defaults)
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
		return s, nil
	}
	return s, errs.New(errs.Invalid, "topic %s %s; copy it into a new topic instead", s.Name, problem)
}
