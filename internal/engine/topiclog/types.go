package topiclog

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/shape"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// Types are the shapes of keys and of values. Either is nil where there is none to
// check or to record. The tags are part of the stored format.
//
// A topic records a writer's types in the commit of its first record, so a program that
// only binds the topic leaves no trace in them.
type Types struct {
	Key   *shape.Shape `json:"key,omitempty"`
	Value *shape.Shape `json:"value,omitempty"`
}

// A use is the types of one reader or writer.
type use struct {
	Types
	writes bool
}

// typeChecks remembers the uses that fit a topic, so that each is checked once although a
// transaction binds the topic for every record.
type typeChecks struct {
	sync.Mutex
	against recordedTypes
	// fits has what the topic is to record once the use has written.
	fits map[use]Types
}

// maxTypeChecks bounds them, for a program that builds a new codec for every call.
const maxTypeChecks = 64

func (c *typeChecks) find(against recordedTypes, u use) (merged Types, ok bool) {
	c.Lock()
	defer c.Unlock()
	merged, ok = c.fits[u]
	return merged, ok && c.against == against
}

func (c *typeChecks) add(against recordedTypes, u use, merged Types) {
	c.Lock()
	defer c.Unlock()
	if c.fits == nil || c.against != against || len(c.fits) == maxTypeChecks {
		c.against = against
		c.fits = map[use]Types{}
	}
	c.fits[u] = merged
}

// recordedTypes is all that a topic's settings say of its types.
type recordedTypes struct {
	Types
	keyCodec, valueCodec string
	mixed                bool
}

func (s *settings) recordedTypes() recordedTypes {
	return recordedTypes{s.Types, s.KeyCodec, s.ValueCodec, s.Mixed}
}

// CheckReader reports why a reader with these types would misread the topic's records.
// It is cheap to call again, and the answer changes only when the topic's types do.
func (t *Topic) CheckReader(types Types) error {
	_, err := t.fit(t.visible.Load().recordedTypes(), use{types, false})
	return err
}

// CheckKey reports a type under which the topic's keys would not be found.
func (t *Topic) CheckKey(key *shape.Shape) error {
	_, err := t.fit(t.visible.Load().recordedTypes(), use{Types{Key: key}, true})
	return err
}

// fit checks a use against the recorded types and, where those do not tell, against a
// sample of the records.
func (t *Topic) fit(against recordedTypes, u use) (Types, error) {
	if merged, ok := t.typeChecks.find(against, u); ok {
		return merged, nil
	}
	settled := true
	from := t.samples()
	usual := from.usual
	from.usual = func() []log.Record {
		settled = len(usual()) > 0
		return usual()
	}
	merged, err := against.fit(t.name, u, from)
	if err == nil && settled {
		t.typeChecks.add(against, u, merged)
	}
	return merged, err
}

// fit returns what is to be recorded once u has written.
func (r recordedTypes) fit(topic string, u use, from samples) (merged Types, err error) {
	keys := from.stored(r.Key, func(r *log.Record) []byte { return r.Key })
	if merged.Key, err = fitShape(keys, r.keyCodec, u.Key, u.writes); err != nil {
		return merged, errs.New(errs.Invalid, "topic %s: its keys do not fit the declared type: %w", topic, err)
	}
	values := from.stored(r.Value, func(r *log.Record) []byte { return r.Value })
	values.Mixed = r.mixed
	if merged.Value, err = fitShape(values, r.valueCodec, u.Value, u.writes); err != nil {
		return merged, errs.New(errs.Invalid, "topic %s: its values do not fit the declared type: %w", topic, err)
	}
	return merged, nil
}

func fitShape(stored shape.Stored, codec string, s *shape.Shape, writes bool) (*shape.Shape, error) {
	recorded := stored.Shape
	if s == nil {
		return recorded, nil
	}
	if recorded == nil {
		stored.Shape = shape.Named(codec)
	}
	if !writes {
		return recorded, stored.Read(s)
	}
	merged, err := stored.Write(s)
	if merged == stored.Shape {
		return recorded, err
	}
	return merged, err
}

// samples take a topic's records, newest first. Both are nil for a check that must not
// read the disk.
type samples struct{ usual, wide func() []log.Record }

func (t *Topic) samples() samples {
	return samples{
		usual: sync.OnceValue(func() []log.Record { return t.sample(usualSample) }),
		wide:  sync.OnceValue(func() []log.Record { return t.sample(usualSample, wideSample) }),
	}
}

// stored returns what is known of the keys or of the values.
func (s samples) stored(recorded *shape.Shape, field func(*log.Record) []byte) shape.Stored {
	return shape.Stored{Shape: recorded, Sample: sampleOf(s.usual, field), Wider: sampleOf(s.wide, field)}
}

// sampleOf returns one field of the records that have it, or nil if take is nil.
func sampleOf(take func() []log.Record, field func(*log.Record) []byte) func() []shape.Record {
	if take == nil {
		return nil
	}
	return func() (sample []shape.Record) {
		for age, r := range take() {
			if stored := field(&r); stored != nil {
				sample = append(sample, shape.Record{Bytes: stored, Time: -int64(age)})
			}
		}
		return sample
	}
}

// writerTypes are those of one writer that has records in an Append.
type writerTypes struct {
	types Types
	// merged is what the topic is to record, if it still has against.
	against recordedTypes
	merged  Types
}

// AddWriter checks the types of a writer that has records in the Append against the topic's,
// and has the commit record them if they add to those. It may read a sample from the disk.
func (a *Append) AddWriter(d *Declaration) error {
	a.owner = cmp.Or(a.owner, d.Owner)
	for _, w := range a.writers {
		if w.types == d.Types {
			return nil
		}
	}
	against := a.topic.visible.Load().recordedTypes()
	merged, err := a.topic.fit(against, use{d.Types, true})
	if a.writers == nil {
		a.writers = a.firstWriter[:0]
	}
	a.writers = append(a.writers, writerTypes{d.Types, against, merged})
	return err
}

// checkTypes refuses a writer that another has made unfit since it was checked, and
// prepares the topic's next description if the writers add to its types.
func (a *Append) checkTypes() (err error) {
	a.typeChange = nil // an earlier Check may have prepared one
	t := a.topic
	recorded := t.accepted.recordedTypes()
	for _, w := range a.writers {
		if w.against == recorded {
			recorded.Types = w.merged
		} else if recorded.Types, err = recorded.fit(t.name, use{w.typesToCheck(), true}, samples{}); err != nil {
			return err
		}
	}
	if !recorded.mixed && recorded.Value.HasStructure() {
		undescribed := func(w writerTypes) bool { return !w.types.Value.HasStructure() }
		recorded.mixed = len(a.writers) == 0 || slices.ContainsFunc(a.writers, undescribed)
	}
	if recorded == t.accepted.recordedTypes() {
		return nil
	}
	next := t.accepted.settings
	next.Types = recorded.Types
	next.Mixed = recorded.mixed
	next.KeyCodec = cmp.Or(next.KeyCodec, next.Types.Key.Name())
	next.ValueCodec = cmp.Or(next.ValueCodec, next.Types.Value.Name())
	a.typeChange = &typeChange{description: t.describe(next)}
	a.typeChange.encoded, err = json.Marshal(next)
	return err
}

// typesToCheck returns the writer's types, with what it and a sample add to the topic's in their place.
func (w writerTypes) typesToCheck() Types {
	typesToCheck := w.types
	if w.merged.Key != w.against.Key {
		typesToCheck.Key = w.merged.Key
	}
	if w.merged.Value != w.against.Value {
		typesToCheck.Value = w.merged.Value
	}
	return typesToCheck
}

// A typeChange is a topic's description with the types that an Append has added.
type typeChange struct {
	description *description
	encoded     []byte
}

func (r *typeChange) apply(t *Topic, w *store.Writer) {
	t.accepted = r.description
	w.Set(keyspace.Topics.Topic(t.id), r.encoded)
}
