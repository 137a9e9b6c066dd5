package shape

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Stored is what is known of the keys or the values of a topic or a store.
type Stored struct {
	// Shape is what was recorded. It may be nil, or from [Named].
	Shape *Shape
	// Sample returns some of the keys or values. It may be nil. A check calls it at most
	// once, and only if Shape does not settle the matter.
	Sample func() []Record
	// Wider returns a much larger sample. A check that would refuse because of Sample
	// tries again with it. It may be nil.
	Wider func() []Record
	// Mixed says that writers whom Shape does not describe have added records since.
	Mixed bool
}

// A Record is a sampled key or value, as its codec wrote it.
type Record struct {
	Bytes []byte
	// Time is greater for a record that was written later, and equal where that is unknown.
	Time int64
}

// An access is what a program is about to do with stored data.
type access int

const (
	reading   access = iota
	writing          // adding to it
	rewriting        // reading rows, and writing them back
)

const (
	valueWayOut = "keep the stored type, or convert old values with codec.Upgrade"
	keyWayOut   = "a key's encoding cannot change, so keep the stored type, or copy the data to a new topic or store"
)

// Read reports why reader would misread what is stored.
func (s Stored) Read(reader *Shape) error {
	first := reader.versions[0]
	// Where strings were upgraded, a reader of strings is a program that missed the change.
	isOutdated := reader.Builtin() && first.Format == "string" && s.Shape.Name() == "string" && s.Shape.Versions() > 1
	if len(reader.versions) == 1 && (first.Own || isRaw(first.Format)) && !isOutdated {
		return nil
	}
	_, err := s.check(reader, reading)
	return err
}

// Write reports why writer must not add to what is stored, and otherwise returns what to
// record once it has. That is s.Shape itself if nothing is new. The writer may be an
// earlier result, which is then checked for what it adds to s.Shape.
//
// A look-up by key needs the bytes that a writer would give, so its key is checked here too.
func (s Stored) Write(writer *Shape) (merged *Shape, err error) {
	if s.Shape != nil && len(writer.versions) == 1 && writer.Name() == "bytes" && !writer.versions[0].Own {
		return s.Shape, nil
	}
	return s.check(writer, writing)
}

// Rewrite is Read and Write for a store. It also refuses a type that would drop a field
// from the rows that it writes back, and any change of format.
func (s Stored) Rewrite(t *Shape) (merged *Shape, err error) { return s.check(t, rewriting) }

func (s Stored) check(t *Shape, use access) (*Shape, error) {
	sampled := false
	merged, err := s.checkWith(t, use, func() map[int][]Record {
		sampled = true
		return byVersion(s.Sample)
	})
	if err == nil || !sampled || s.Wider == nil {
		return merged, err
	}
	return s.checkWith(t, use, func() map[int][]Record { return byVersion(s.Wider) })
}

func (s Stored) checkWith(t *Shape, use access, takeSamples func() map[int][]Record) (*Shape, error) {
	var recorded []version
	if s.Shape != nil {
		recorded = s.Shape.versions
	}
	if len(recorded) > len(t.versions) {
		return nil, fmt.Errorf("it is stored as %v, but the codec lacks the last upgrade; give it the same codec.Upgrade as the writer", s.Shape)
	}
	samples := sync.OnceValue(takeSamples)
	merged := &Shape{make([]version, len(t.versions))}
	for i, want := range t.versions {
		c := versionCheck{want: want, use: use, mixed: s.Mixed, isMarked: i > 0, sample: func() []Record { return samples()[i+1] }}
		if i < len(recorded) {
			c.have = recorded[i]
		}
		var err error
		merged.versions[i], err = c.run()
		if err == nil && use == writing && i < len(t.versions)-1 && want.decoder != nil {
			// An upgrade's old type only ever reads, so it is checked as a reader too.
			c.use = reading
			_, err = c.run()
		}
		if err != nil && len(t.versions) > 1 {
			err = fmt.Errorf("type %d of the %d in codec.Upgrade: %w", i+1, len(t.versions), err)
		}
		if err != nil {
			return nil, err
		}
	}
	if merged.Equal(s.Shape) {
		return s.Shape, nil
	}
	return merged, nil
}

func byVersion(sample func() []Record) map[int][]Record {
	samples := map[int][]Record{}
	if sample != nil {
		for _, stored := range sample() {
			version, _, value := CutMark(stored.Bytes)
			samples[version] = append(samples[version], Record{value, stored.Time})
		}
	}
	return samples
}

// A versionCheck compares one version of a codec with what is stored of that version.
type versionCheck struct {
	have, want version
	use        access
	isMarked   bool // its values name their format, which therefore cannot change
	mixed      bool
	sample     func() []Record
}

// run returns what to record.
func (c versionCheck) run() (version, error) {
	have, want := c.have, c.want
	have.decoder = nil
	switch {
	case have.Format == want.Format:
	case have.Format == "":
	case c.use == rewriting, c.isMarked:
		return have, c.otherFormat()
	case want.Own && c.use == reading:
		return have, nil
	case isRaw(have.Format):
	case want.Format == "string" && !want.Own && (have.Format == "json" || have.Format == "text"):
		return have, nil
	default:
		return have, c.otherFormat()
	}

	if have.Format != want.Format {
		if err := c.fitsRaw(); err != nil {
			return have, err
		}
		have = version{Format: want.Format, Own: want.Own, Key: want.Key, sampledFormat: have.Format}
	}
	if (want.Format == "binary" || want.Format == "text") && want.decoder != nil && c.use != reading {
		// Only the records tell whether these are the methods that wrote them.
		if readable, undecodable := c.readable(); len(readable) == 0 && undecodable != nil {
			return have, c.fitsNone(undecodable)
		}
	}
	if want.Format == Protobuf && !want.Own {
		return c.fitsMessages(have)
	}
	if !isStructured(want.Format) || want.Own {
		return have, nil
	}
	have.Own = false
	have.Key = want.Key
	have.Sampled = union(have.Sampled, want.Sampled...)
	for _, t := range want.Types {
		if c.use == writing && slices.ContainsFunc(have.Types, t.equal) {
			continue
		}
		sampled, err := c.fitsStructure(have, t)
		if err != nil {
			return have, err
		}
		have.Types = union(have.Types, t)
		have.Sampled = union(have.Sampled, sampled...)
	}
	return have, nil
}

// union returns types with those of more that it lacks. It changes neither.
func union(types []Type, more ...Type) []Type {
	for _, t := range more {
		if !slices.ContainsFunc(types, t.equal) {
			types = append(slices.Clip(types), t)
		}
	}
	return types
}

func (c versionCheck) otherFormat() error {
	wayOut := "give it the stored type and codec, or for a value convert with codec.Upgrade"
	if c.want.Key || c.have.Key {
		wayOut = keyWayOut
	}
	return fmt.Errorf("it is stored as %v, but is declared as %v; %s", c.have, c.want, wayOut)
}

// fitsStructure compares t with the types of have, and if need be with the sample. It
// returns what the sample added.
func (c versionCheck) fitsStructure(have version, t Type) (sampled []Type, _ error) {
	if have.Key && len(have.Types) > 0 {
		return nil, compareKeys(have, t, c.use)
	}
	needsSample, err := compareValues(have, t, c.use)
	mixed := c.mixed || slices.ContainsFunc(have.Types, t.namesMoreThan)
	if err == nil && mixed && c.use == reading && c.want.decoder != nil {
		err = c.fitsUndescribed(have, t)
		if err != nil {
			return nil, err
		}
	}
	var unknown *renameError
	mayBeRaw := errors.As(err, &unknown) // Raw writers may have stored the unknown field.
	if c.want.decoder == nil || !mayBeRaw && (err != nil || !needsSample) {
		return nil, err
	}
	readable, undecodable := c.readable()
	if err == nil && len(have.Types) == 0 && len(readable) == 0 && undecodable != nil && c.use != reading {
		return nil, c.fitsNone(undecodable)
	}
	// Another program's keys may be spelled otherwise, which is no harm to a reader.
	if have.Key && (c.use != reading || !isRaw(c.have.Format)) {
		return nil, c.fitsSampledKeys()
	}
	if len(readable) == 0 {
		return nil, err
	}
	if err := checkOwnMethods(t, c.want, readable, c.use); err != nil {
		return nil, err
	}
	sampled = []Type{observe(t, c.want, readable, c.use, err == nil)}
	have.Sampled = union(have.Sampled, sampled...)
	_, err = compareValues(have, t, c.use)
	return sampled, err
}
