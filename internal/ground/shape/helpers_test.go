package shape_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func value[T any]() *shape.Shape                   { return valueBy[T](nil) }
func jsonValue[T any]() *shape.Shape               { return valueBy(codec.JSON[T]()) }
func valueBy[T any](c codec.Codec[T]) *shape.Shape { return shape.Of(must(codec.ForValue(c))) }
func key[T any]() *shape.Shape                     { return shape.Of(must(codec.ForKey[T](nil))) }
func jsonKey[T any]() *shape.Shape                 { return shape.Of(must(codec.ForKey(codec.JSON[T]()))) }

func encoded[T any](v T) string    { return string(must(must(codec.ForValue[T](nil)).Append(nil, v))) }
func encodedKey[T any](v T) string { return string(must(must(codec.ForKey[T](nil)).Append(nil, v))) }

// sampled returns what is known of records, newest first, under a codec's name alone.
func sampled(codecName string, records ...string) shape.Stored {
	return shape.Stored{Shape: shape.Named(codecName), Sample: func() (sample []shape.Record) {
		for age, r := range records {
			sample = append(sample, shape.Record{Bytes: []byte(r), Time: -int64(age)})
		}
		return sample
	}}
}

// after returns s once the writers have written, and their record has been saved and loaded.
func after(t *testing.T, s shape.Stored, writers ...*shape.Shape) shape.Stored {
	t.Helper()
	for _, w := range writers {
		merged, err := s.Write(w)
		if err != nil {
			t.Fatalf("%v cannot write after %v: %v", w, s.Shape, err)
		}
		committed, err := shape.Stored{Shape: s.Shape}.Write(merged)
		if err != nil || !committed.Equal(merged) {
			t.Fatalf("%v as a writer gave %v, %v", merged, committed, err)
		}
		s.Shape = nil
		if err := json.Unmarshal(must(json.Marshal(merged)), &s.Shape); err != nil || !s.Shape.Equal(merged) {
			t.Fatalf("%v was loaded as %v, %v", merged, s.Shape, err)
		}
		for _, again := range []*shape.Shape{w, merged} {
			if same, err := s.Write(again); same != s.Shape || err != nil {
				t.Fatalf("writing %v again gave %v, %v", again, same, err)
			}
		}
	}
	return s
}

func written(t *testing.T, writers ...*shape.Shape) shape.Stored {
	t.Helper()
	return after(t, shape.Stored{}, writers...)
}

// check tries to read (r), write (w) and rewrite (s, for a store). The uses that are not
// allowed must fail with all of the texts.
func check(t *testing.T, s shape.Stored, declared *shape.Shape, allowed string, texts ...string) {
	t.Helper()
	_, writing := s.Write(declared)
	_, rewriting := s.Rewrite(declared)
	for use, err := range map[string]error{"r": s.Read(declared), "w": writing, "s": rewriting} {
		if (err == nil) != strings.Contains(allowed, use) {
			t.Errorf("%s of %v over %v: %v", use, declared, s.Shape, err)
		}
		for _, text := range texts {
			if err != nil && !strings.Contains(err.Error(), text) {
				t.Errorf("%s of %v: %q lacks %q", use, declared, err, text)
			}
		}
	}
}

type own struct {
	codec.Codec[string]
	name string
}

func (o own) Name() string { return o.name }

func ownCodec(name string) *shape.Shape { return shape.Of(own{codec.String(), name}) }
