package topiclog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/log"
)

// A Declaration is what a program says about a topic that it uses. None removes a
// record, whether at once or by a setting that the cleaner then acts on.
type Declaration struct {
	Name   string
	Config log.Config
	// Reads marks a reader's declaration, which changes no topic that exists.
	Reads bool
	// KeyCodec and ValueCodec are the names of a writer's codecs. The first that a
	// topic is given stay with it, for tools to decode by.
	KeyCodec, ValueCodec string
	// Types are checked against the topic's.
	Types Types
	// Owner is recorded with a topic that has none, so the caller must know that the
	// topic is not a user's.
	Owner Owner
}

func (d *Declaration) use() use { return use{d.Types, !d.Reads} }

// Declare returns the topic that d describes. It creates the topic, or applies
// d to it, and commits nothing if there is nothing to change. A read-only
// database is only checked against d.
func (l *Log) Declare(ctx context.Context, d Declaration) (*Topic, error) {
	if err := Validate(d.Name, d.Config); err != nil {
		return nil, err
	}
	checked, _ := l.Topic(d.Name)
	if t := checked; t != nil {
		have := t.visible.Load().settings
		want, err := have.declared(d, t.HasRecords)
		if err == nil {
			_, err = t.fit(have.recordedTypes(), d.use())
		}
		if err != nil {
			return nil, err
		}
		if want == have || l.store.ReadOnly() {
			return t, nil
		}
	}
	return l.define(ctx, d.Name, func(t *Topic) (settings, error) {
		if t == nil {
			return d.created(), nil
		}
		if t != checked { // it has just been created
			if _, err := t.accepted.recordedTypes().fit(d.Name, d.use(), samples{}); err != nil {
				return settings{}, err
			}
		}
		return t.accepted.declared(d, t.hasAcceptedRecords)
	})
}

// Fits reports why Declare would refuse each of the declarations, were they made in
// turn. It changes nothing.
func (l *Log) Fits(declarations ...Declaration) (err error) {
	after := map[string]settings{}
	for _, d := range declarations {
		t, _ := l.Topic(d.Name)
		have, seen := after[d.Name]
		if !seen && t != nil {
			have = t.visible.Load().settings
		} else if !seen {
			have = d.created()
		}
		var from samples
		if t != nil {
			from = t.samples()
		}
		merged, misfit := have.recordedTypes().fit(d.Name, d.use(), from)
		have, refusal := have.declared(d, func() bool { return t != nil && t.HasRecords() })
		if misfit == nil {
			have.Types = merged
		}
		after[d.Name] = have
		err = errors.Join(err, refusal, misfit)
	}
	return err
}

// WasWritten reports whether the topic has ever had a record, or has skipped an offset.
func (t *Topic) WasWritten() bool {
	return slices.ContainsFunc(t.log.AllBounds(t)[0], func(b log.Bounds) bool { return b.End > 0 })
}

// HasRecords reports whether some partition holds records now.
func (t *Topic) HasRecords() bool {
	return slices.ContainsFunc(t.log.AllBounds(t)[0], func(b log.Bounds) bool { return b.Bytes > 0 })
}

// hasAcceptedRecords is HasRecords for the holder of the commit lock.
func (t *Topic) hasAcceptedRecords() bool {
	return slices.ContainsFunc(t.accepted.partitions, func(p *partitionLog) bool { return p.accepted.Bytes > 0 })
}

// created returns the settings of the topic that d makes.
func (d *Declaration) created() settings {
	return settings{Name: d.Name, Config: d.Config.WithDefaults(), KeyCodec: d.KeyCodec, ValueCodec: d.ValueCodec, Owner: d.Owner}
}

// declared returns s with d applied, or why d does not fit the topic.
func (s settings) declared(d Declaration, hasRecords func() bool) (settings, error) {
	if err := s.checkNeeds(d); err != nil || d.Reads {
		return s, err
	}
	if err := s.checkWriter(d.Owner); err != nil {
		return s, err
	}
	next := s
	// On a topic with records, the names wait for the writer's first, as its types do.
	if (s.KeyCodec == "" && d.KeyCodec != "" || s.ValueCodec == "" && d.ValueCodec != "") && !hasRecords() {
		next.KeyCodec = cmp.Or(s.KeyCodec, d.KeyCodec)
		next.ValueCodec = cmp.Or(s.ValueCodec, d.ValueCodec)
	}
	next.Owner = cmp.Or(s.Owner, d.Owner)
	want := overlay(d.Config, s.Config)
	want.Partitions = s.Config.Partitions
	if want == s.Config {
		return next, nil
	}
	for _, setting := range declarable {
		overridden := s.Overrides.has(setting.name)
		if setting.same(want, s.Config) || overridden && setting.same(want, s.Overrides.Before) {
			continue
		}
		if setting.keepsLess(want, s.Config) && (overridden || hasRecords()) {
			return s, errs.New(errs.Invalid,
				"topic %s has %s %s, and is declared with %s, which would keep less; declare what it has, or change it with DB.ConfigureTopic",
				s.Name, setting.name, setting.spell(s.Config), setting.spell(want))
		}
		if !overridden {
			setting.copy(&next.Config, want)
		}
	}
	if err := Validate(s.Name, next.Config); err != nil { // the declaration may contradict a setting that it leaves alone
		return s, err
	}
	return next, nil
}

// checkNeeds reports what d relies on that the topic lacks, and that d cannot give it.
func (s settings) checkNeeds(d Declaration) error {
	var problem string
	switch have, want := s.Config, d.Config; {
	case want.Partitions > have.Partitions && (have.Compact || have.IndexKeys):
		problem = fmt.Sprintf("is declared with %d partitions, but has %d, and its keys must stay in theirs; "+
			"declare %[2]d, or copy it into a new topic", want.Partitions, have.Partitions)
	case want.Partitions > have.Partitions:
		problem = fmt.Sprintf("is declared with %d partitions, but has %d; add them with DB.AddPartitions, or declare %[2]d",
			want.Partitions, have.Partitions)
	case want.Compact && !have.Compact && (d.Reads || s.Rehashed) && !s.Overrides.has("Compact"):
		problem = "is declared with Compact, but exists without it; turn it on with DB.ConfigureTopic"
	case want.IndexKeys && !have.IndexKeys:
		problem = "is declared with IndexKeys, but exists without it; copy it into a new topic that has IndexKeys"
	default:
		return nil
	}
	return errs.New(errs.Invalid, "topic %s %s", s.Name, problem)
}

// A setting is a field of Config that a writer's declaration can change.
type setting struct {
	name  string
	same  func(a, b log.Config) bool
	copy  func(to *log.Config, from log.Config)
	spell func(log.Config) string
	// keepsLess reports whether a topic would lose, under want, what it keeps under have.
	keepsLess func(want, have log.Config) bool
}

var declarable = []setting{
	settingOf("Compact", func(c *log.Config) *bool { return &c.Compact }, turnedOn),
	settingOf("RetainFor", func(c *log.Config) *time.Duration { return &c.RetainFor }, lower),
	settingOf("RetainBytes", func(c *log.Config) *int64 { return &c.RetainBytes }, lower),
	settingOf("RetainTombstonesFor", func(c *log.Config) *time.Duration { return &c.RetainTombstonesFor }, lower),
	settingOf("MinCompactionLag", func(c *log.Config) *time.Duration { return &c.MinCompactionLag }, lower),
	settingOf("ArrivalTime", func(c *log.Config) *bool { return &c.ArrivalTime }, turnedOn), // it replaces every writer's times
	settingOf("MaxCompactionLag", func(c *log.Config) *time.Duration { return &c.MaxCompactionLag }, nil),
	settingOf("MaxTimeBehind", func(c *log.Config) *time.Duration { return &c.MaxTimeBehind }, nil),
	settingOf("MaxTimeAhead", func(c *log.Config) *time.Duration { return &c.MaxTimeAhead }, nil),
	settingOf("MinDirtyRatio", func(c *log.Config) *float64 { return &c.MinDirtyRatio }, nil),
	settingOf("Compression", func(c *log.Config) *log.Compression { return &c.Compression }, nil),
	settingOf("MaxRecordBytes", func(c *log.Config) *int { return &c.MaxRecordBytes }, nil),
}

// settingOf describes a field. keepsLess is nil if no value of it loses anything.
func settingOf[T comparable](name string, field func(*log.Config) *T, keepsLess func(want, have T) bool) setting {
	return setting{
		name:      name,
		same:      func(a, b log.Config) bool { return *field(&a) == *field(&b) },
		copy:      func(to *log.Config, from log.Config) { *field(to) = *field(&from) },
		spell:     func(c log.Config) string { return spell(reflect.ValueOf(*field(&c))) },
		keepsLess: func(want, have log.Config) bool { return keepsLess != nil && keepsLess(*field(&want), *field(&have)) },
	}
}

func turnedOn(want, have bool) bool { return want && !have }

func lower[T ~int64](want, have T) bool {
	return want != log.Forever && (have == log.Forever || want < have)
}
