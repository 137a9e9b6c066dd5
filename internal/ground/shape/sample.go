package shape

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"
)

// readable returns the sampled records that the codec decodes, and why it cannot decode
// the newest of the others.
func (c versionCheck) readable() (records []Record, undecodable error) {
	for _, record := range c.sample() {
		_, err := c.want.decoder.Recode(record.Bytes)
		if err == nil {
			records = append(records, record)
		}
		undecodable = cmp.Or(undecodable, err)
	}
	return records, undecodable
}

func (c versionCheck) fitsNone(undecodable error) error {
	wayOut := valueWayOut
	if c.want.Key {
		wayOut = keyWayOut
	}
	return fmt.Errorf("it is declared as %v, which fits none of the newest records (%v); %s", c.want, undecodable, wayOut)
}

// fitsRaw judges a format by the sample, where strings or bytes were recorded, or nothing.
func (c versionCheck) fitsRaw() error {
	have, want := c.have.Format, c.want.Format
	switch {
	case c.want.Own, isRaw(want):
		return nil
	case c.want.decoder == nil && have == "string" && c.want.sampledFormat != have && isFixed(want):
		return c.otherFormat()
	case c.want.decoder == nil:
		return nil
	}
	readable, undecodable := c.readable()
	if (isFixed(want) || want == "msgpack") && c.misreadsText(readable) {
		return fmt.Errorf("it is stored as text, but is declared as %v; declare it as a string, or as []byte", c.want)
	}
	if len(readable) == 0 && undecodable != nil && c.use != reading {
		return c.fitsNone(undecodable)
	}
	if (want == "float32" || want == "float64") && looksLikeIntegers(readable) {
		return fmt.Errorf("the newest records hold integers, but it is declared as %s; declare it as an integer, or as []byte", want)
	}
	return nil
}

// misreadsText reports whether a binary format would take text for its own. A number's
// bytes can look like text by chance, the more likely the fewer they are.
func (c versionCheck) misreadsText(readable []Record) bool {
	allText := !slices.ContainsFunc(readable, func(r Record) bool { return !isText(r.Bytes) })
	if c.have.Format == "string" && isFixed(c.want.Format) {
		return allText || slices.ContainsFunc(readable, func(r Record) bool { return len(r.Bytes) >= 4 && isText(r.Bytes) })
	}
	if len(readable) == 0 || !allText {
		return false
	}
	return c.have.Format == "string" || len(readable[0].Bytes) >= 4 || len(readable) < len(c.sample())
}

func isText(record []byte) bool {
	return utf8.Valid(record) && !bytes.ContainsFunc(record, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// looksLikeIntegers reports whether the records, read as floats, are what integers would
// be: some are subnormal, and the others are zero or, for a negative integer, NaN.
func looksLikeIntegers(records []Record) bool {
	subnormal := false
	for _, record := range records {
		f := float64(math.Float32frombits(binary.BigEndian.Uint32(record.Bytes)))
		smallest := 0x1p-126
		if len(record.Bytes) == 8 {
			f = math.Float64frombits(binary.BigEndian.Uint64(record.Bytes))
			smallest = 0x1p-1022
		}
		if math.Abs(f) >= smallest {
			return false
		}
		subnormal = subnormal || f > 0
	}
	return subnormal
}

// fitsSampledKeys requires that the codec gives some stored key the bytes that it has.
func (c versionCheck) fitsSampledKeys() error {
	var problem error
	for _, key := range c.sample() {
		again, err := c.want.decoder.Recode(key.Bytes)
		if err == nil && bytes.Equal(again, key.Bytes) {
			return nil
		}
		problem = cmp.Or(problem, err, fmt.Errorf("it would write the key %.80q as %.80q", key.Bytes, again))
	}
	if problem == nil {
		return nil
	}
	return c.fitsNone(problem)
}

// fitsUndescribed compares a reader with those sampled records that have a field which
// none of the recorded types would write.
func (c versionCheck) fitsUndescribed(have version, t Type) error {
	describing := slices.DeleteFunc(slices.Concat(have.Types, have.Sampled), t.namesMoreThan)
	readable, _ := c.readable()
	undescribed := slices.DeleteFunc(readable, func(record Record) bool {
		untyped := c.want.decoder.DecodeUntyped(record.Bytes)
		return slices.ContainsFunc(describing, func(recorded Type) bool {
			o := newObserver(recorded, have.Format)
			o.visit(0, untyped)
			return !slices.ContainsFunc(o.structs, func(s structSample) bool { return s.extra.found })
		})
	})
	if len(undescribed) == 0 {
		return nil
	}
	_, err := compareValues(version{Format: have.Format, Sampled: []Type{observe(t, c.want, undescribed, reading, true)}}, t, reading)
	return err
}

// namesMoreThan reports whether t has a struct where a recorded type has a map or an
// interface, and so says nothing of the names that its writer stored.
func (t Type) namesMoreThan(recorded Type) bool {
	visited := map[[2]int]bool{}
	var walk func(declared, stored int) bool
	walk = func(declared, stored int) bool {
		pair := [2]int{t.target(declared), recorded.target(stored)}
		if visited[pair] {
			return false
		}
		visited[pair] = true
		d, s := &t[pair[0]], &recorded[pair[1]]
		switch {
		case d.Kind == Struct && (s.Kind == Map || s.Kind == Any):
			return true
		case d.Kind != List && d.Kind != Map:
		case s.Kind == d.Kind:
			return walk(d.Elem, s.Elem)
		case s.Kind == Any:
			return walk(d.Elem, stored)
		}
		return slices.ContainsFunc(d.Fields, func(f Field) bool {
			i := slices.IndexFunc(s.Fields, func(other Field) bool { return f.answersTo(other.Name) })
			return i >= 0 && walk(f.Node, s.Fields[i].Node)
		})
	}
	return walk(0, 0)
}
