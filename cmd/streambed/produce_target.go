package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/cmd/streambed/internal/records"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/partition"
)

type rawMessage = streambed.Message[[]byte, []byte]

// A loadTarget is the topic that produce writes to.
type loadTarget struct {
	service *admin.Service
	topic   command.TopicRef
	codecs  records.Codecs
	// values is the codec that the input's values are in already: json, or string.
	values     string
	partitions int
	// grows says that this run made the topic for a dump, whose records say how many partitions it needs.
	grows bool
	// guessedPartitions says that the dump gives no number, so its highest partition decided.
	guessedPartitions bool
	// source is the Kafka topic that the dump's first record is of, if it names one.
	source string
	// writer is set once the load has found where to begin.
	writer *loadWriter
}

// openTarget finds or creates the topic, and refuses one whose readers could not decode the input.
func (l *loader) openTarget(ctx context.Context, service *admin.Service) (*loadTarget, error) {
	existing, err := service.Topic(ctx, l.topic) // zero if there is none
	if err != nil && !errors.Is(err, streambed.ErrNotFound) {
		return nil, err
	}
	t := &loadTarget{service: service, codecs: records.Codecs{Key: existing.KeyCodec, Value: existing.ValueCodec}, values: "json"}
	if l.in.reader.Format() == load.Lines {
		t.values = "string"
	}
	config := l.settings.config()
	switch {
	case l.in.atEnd():
		err = nil
	case l.in.reader.Format() == load.Records:
		config.Partitions, err = l.prepareForDump(ctx, t, config.Partitions, len(existing.Partitions))
	default:
		err = l.prepareForText(ctx, t, config.Compact || existing.Config.Compact)
	}
	if err != nil {
		return nil, err
	}
	if l.opts.Time != "" && (config.ArrivalTime || existing.Config.ArrivalTime) {
		return nil, fmt.Errorf("topic %s stamps records as they arrive, so --time would be lost; drop it, or use another topic", l.topic)
	}
	declaration := command.Declaration{Name: l.topic, Config: config, Codecs: command.Codecs(t.codecs)}
	if err := command.Declare.Call(ctx, conn(service), declaration); err != nil {
		return nil, err
	}
	declared, err := service.Topic(ctx, l.topic)
	t.topic = refTo(declared)
	t.partitions = len(declared.Partitions)
	return t, err
}

// prepareForDump takes the codecs from a dump's first record, and returns how many partitions to
// declare. wanted is the number in --partitions, and existing the topic's. Either may be zero.
func (l *loader) prepareForDump(ctx context.Context, t *loadTarget, wanted, existing int) (partitions int, _ error) {
	first, err := t.parse(l.in.record.Value)
	if err != nil {
		return 0, &load.Error{Line: l.in.record.Line, Err: err}
	}
	t.codecs = records.Codecs{Key: cmp.Or(t.codecs.Key, first.Codecs.Key), Value: cmp.Or(t.codecs.Value, first.Codecs.Value)}
	t.source = first.Topic
	t.grows = existing == 0 && wanted == 0 && !l.repartition
	switch {
	case !t.grows && (l.repartition || l.keepPartitions):
		return wanted, nil
	case !t.grows:
		return wanted, l.checkPlacement(ctx, t, cmp.Or(wanted, existing))
	case first.Partitions != 0:
		return first.Partitions, nil
	}
	_, t.guessedPartitions = first.To.Get()
	if l.in.isFile {
		return l.countPartitions(ctx)
	}
	return 0, nil
}

// prepareForText chooses the codecs for any other input than a dump.
func (l *loader) prepareForText(ctx context.Context, t *loadTarget, compacted bool) error {
	t.codecs = records.Codecs{Key: cmp.Or(t.codecs.Key, "string"), Value: cmp.Or(t.codecs.Value, t.values)}
	if !isPlainCodec(t.codecs.Value) && t.codecs.Value != "json" {
		return needsGoType(l.topic, "values", t.codecs.Value)
	}
	if !isPlainCodec(t.codecs.Key) && l.opts.Key != "" {
		return needsGoType(l.topic, "keys", t.codecs.Key)
	}
	// The first record is tried now, so that a load which cannot begin does not fix the topic's codecs.
	if _, err := l.message(ctx, t, l.in.record); err != nil {
		return &load.Error{Line: l.in.record.Line, Err: err}
	}
	if l.opts.Key == "" && compacted {
		return fmt.Errorf("topic %s is compacted, so each record needs a key; name its field with --key", l.topic)
	}
	return nil
}

// countPartitions reads a file of records through, for the partitions that a new topic needs.
func (l *loader) countPartitions(ctx context.Context) (n int, err error) {
	defer l.progress(func() string { return "Counting partitions: " + l.in.share() })()
	for ; l.in.err == nil; l.in.advance() {
		n = max(n, partitionsFor(l.in.record.Value))
	}
	return n, l.in.start(ctx)
}

// partitionsFor returns how many partitions a topic needs for a line of the records format.
func partitionsFor(line []byte) int {
	var place struct{ Partition uint16 }
	_ = json.Unmarshal(line, &place) // a broken line is reported when the load reaches it
	return int(place.Partition) + 1
}

func (l *loader) message(ctx context.Context, t *loadTarget, r load.Record) (m rawMessage, err error) {
	if l.in.reader.Format() == load.Records {
		return l.restored(ctx, t, r.Value)
	}
	m = rawMessage{Value: r.Value, NoKey: r.Key == nil, Time: r.Time}
	if !m.NoKey {
		if m.Key, err = encodeText(t.codecs.Key, r.Key); err != nil {
			return m, fmt.Errorf("the topic's keys are %s, and %w", t.codecs.Key, err)
		}
	}
	if t.codecs.Value != t.values {
		if m.Value, err = encodeText(t.codecs.Value, r.Value); err != nil {
			return m, fmt.Errorf("the topic's values are %s, and %w", t.codecs.Value, err)
		}
	}
	return m, nil
}

// restored returns the message of a line of the records format.
func (l *loader) restored(ctx context.Context, t *loadTarget, line []byte) (rawMessage, error) {
	r, err := t.parse(line)
	switch {
	case err != nil:
	case r.Topic != t.source:
		err = fmt.Errorf("the record is of topic %.60q, but those before it are of %.60q; dump each topic on its own", r.Topic, t.source)
	case l.repartition:
		r.To = partition.Choice{}
	default:
		err = t.makeRoom(ctx, r, l.keepPartitions)
	}
	return r.Message, err
}

// makeRoom sees to it that the topic has the partitions of the one that a record came from.
func (t *loadTarget) makeRoom(ctx context.Context, r records.Record, keepPartitions bool) error {
	n, isPlaced := r.To.Get()
	needs := max(r.Partitions, n+1)
	switch {
	case !isPlaced:
	case t.grows && needs > t.partitions:
		return t.grow(ctx, needs)
	case n >= t.partitions:
		return fmt.Errorf("the record is of partition %d, but the topic has only %s; "+
			"add more with 'streambed topic alter --partitions %d', or give --repartition", n, counted(t.partitions, "partition"), needs)
	case !t.grows && !keepPartitions && !r.NoKey && r.Partitions != 0 && r.Partitions != t.partitions:
		return fmt.Errorf("the record is of a topic with %s, but this one has %d, so its key's later records would go elsewhere; "+
			"load into a topic with as many, or give --repartition", counted(r.Partitions, "partition"), t.partitions)
	}
	return nil
}

// grow adds partitions once the records before are written, since those are placed among the present ones.
func (t *loadTarget) grow(ctx context.Context, partitions int) error {
	if _, err := t.writer.flush(); err != nil {
		return err
	}
	for applied := false; !applied; {
		now, err := t.service.Topic(ctx, t.topic.Name)
		if err != nil {
			return err
		}
		change := command.ConfigChange{Topic: t.topic, Old: now.Config, New: now.Config}
		change.New.Partitions = partitions
		if applied, err = command.Configure.Call(ctx, conn(t.service), change); err != nil {
			return fmt.Errorf("%w; give a new topic its partitions with --partitions", err)
		}
	}
	t.partitions = partitions
	return nil
}

// parse reads a line of the records format, whose bytes must suit the topic's codecs.
func (t *loadTarget) parse(line []byte) (records.Record, error) {
	r, err := records.Parse(line, t.codecs)
	suits := func(topic, record string) bool {
		return topic == record || topic == "" || topic == "bytes" || topic == "string" && record == "json"
	}
	const mismatch = "the record's %s is %s, but the topic's are %s; load it into another topic"
	switch {
	case err != nil:
	case !r.NoKey && !suits(t.codecs.Key, r.Codecs.Key):
		err = fmt.Errorf(mismatch, "key", cmp.Or(r.Codecs.Key, "of no known codec"), t.codecs.Key)
	case !r.Tombstone && !suits(t.codecs.Value, r.Codecs.Value):
		err = fmt.Errorf(mismatch, "value", cmp.Or(r.Codecs.Value, "of no known codec"), t.codecs.Value)
	}
	return r, err
}

// isPlainCodec reports whether a codec's name alone says what its readers can decode.
func isPlainCodec(name string) bool {
	return slices.Contains(strings.Fields("string bytes bool float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"), name)
}

func needsGoType(topic, what, codecName string) error {
	return fmt.Errorf("the %s of topic %s are %s, and only their Go type knows what its readers can decode; "+
		"load into another topic, or use --format records", what, topic, codecName)
}

// encodeText returns text as a plain codec, or JSON's, stores it.
func encodeText(codecName string, text []byte) ([]byte, error) {
	switch {
	case codecName == "string", codecName == "bytes", codecName == "json" && json.Valid(text):
		return text, nil
	case codecName != "json" && !bytes.HasPrefix(text, []byte("base64:")):
		if encoded, err := render.Parse(codecName, string(bytes.TrimSpace(text))); err == nil {
			return encoded, nil
		}
	}
	return nil, fmt.Errorf("%.60q is not; mend it, or load into another topic", text)
}
