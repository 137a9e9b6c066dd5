package shape_test

import (
	"encoding/json"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/alloctest"
	"github.com/streambed/streambed/internal/ground/shape"
)

func TestOfDoesNotAllocate(t *testing.T) {
	var custom codec.Codec[string] = own{codec.String(), "proto"}
	for _, c := range []interface{ Name() string }{codec.JSON[cents](), codec.String(), custom} {
		first := shape.Of(c)
		allocations := alloctest.Fewest(100, func() {
			if shape.Of(c) != first {
				t.Errorf("%s has two shapes", c.Name())
			}
		})
		if allocations > 0 {
			t.Errorf("%s: Of allocates %v times", c.Name(), allocations)
		}
	}
}

// The text is stored, so it must not change within a format of the database.
func TestTheStoredForm(t *testing.T) {
	s := written(t, value[renamed]()).Shape
	const want = `[{"format":"msgpack","types":[[{"kind":"struct","fields":[{"name":"ID","node":1},` +
		`{"name":"Amount","node":2,"aliases":["Cents"]}]},{"kind":"string"},{"kind":"int","bits":64}]]}]`
	if got := must(json.Marshal(s)); string(got) != want {
		t.Errorf("got %s", got)
	}
	if got := s.String(); got != "msgpack struct{ID string; Amount int64}" {
		t.Errorf("got %s", got)
	}
}

func TestMalformedShapesAreRefused(t *testing.T) {
	for _, nodes := range []string{``, `{"kind":"ring"}`, `{"kind":"list","elem":1}`, `{"kind":"pointer"}`, `{"kind":"struct","fields":[{"node":-1}]}`} {
		if json.Unmarshal([]byte(`[{"format":"json","types":[[`+nodes+`]]}]`), new(shape.Shape)) == nil {
			t.Errorf("the nodes %s were accepted", nodes)
		}
	}
	if json.Unmarshal([]byte(`[]`), new(shape.Shape)) == nil {
		t.Error("a shape of nothing was accepted")
	}
}

func FuzzStored(f *testing.F) {
	declared := []*shape.Shape{
		value[tree[renamed]](), jsonValue[map[string][2]cents](), jsonValue[wrapper[cents]](), key[tree[cents]](), jsonKey[cents](),
		union(codec.CaseOf[any]("paid", cents{})), valueBy(upgrade[int64, cents]()), value[float32](), value[string](),
	}
	for _, s := range declared {
		f.Add(must(json.Marshal(s)), []byte(encoded(tree[cents]{Children: []*tree[cents]{{}}})))
		f.Add([]byte("null"), []byte(`{"ID":"a","Cents":[{}]}`))
	}
	f.Fuzz(func(t *testing.T, recorded, record []byte) {
		s := sampled("", string(record))
		if json.Unmarshal(recorded, &s.Shape) != nil {
			return
		}
		_ = s.Shape.String()
		for _, d := range declared {
			_ = s.Read(d)
			_, _ = s.Rewrite(d)
			if _, err := s.Write(d); err == nil {
				after(t, s, d)
			}
		}
	})
}
