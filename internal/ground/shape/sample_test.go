package shape_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

func TestTheFirstToOpenIsNotTrusted(t *testing.T) {
	s := sampled("msgpack", "poison", encoded(cents{"a", 250}))
	check(t, s, value[cents](), "rws")
	check(t, s, value[noted](), "rws")
	check(t, s, value[onlyID](), "rw", "Cents")
	check(t, s, value[amount](), "", "Cents", "Amount")
	check(t, s, value[one[int]](), "")
	check(t, s, union(codec.CaseOf[any]("paid", cents{})), "r", "fits none")

	s = after(t, s, value[onlyID]())
	s.Sample = nil
	check(t, s, value[amount](), "", "Cents", "Amount")
	check(t, s, value[cents](), "rws")

	nested := sampled("msgpack", encoded(tree[[]cents]{Children: []*tree[[]cents]{{Leaf: []cents{{}}}}}))
	check(t, nested, value[tree[[]amount]](), "", "Leaf[].Cents")
	check(t, sampled("msgpack", encoded(map[string]cents{"paid": {}})), value[cents](), "", "paid")
}

func TestTheProgramThatWroteIsNotRefused(t *testing.T) {
	type optional struct {
		ID     string
		Amount int64 `json:",omitempty"`
	}
	old := encoded(cents{"a", 1})
	bare := encoded(optional{ID: "a"})
	check(t, sampled("msgpack", encoded(amount{"a", 1}), old), value[amount](), "rws")
	check(t, sampled("msgpack", old, encoded(amount{"a", 1})), value[amount](), "rw", "Cents")
	check(t, sampled("msgpack", bare), value[optional](), "rws")
	// Here Cents was left out when empty, so a record without it proves nothing.
	check(t, sampled("msgpack", bare, old, bare), value[optional](), "", "Cents")
	check(t, sampled("msgpack", bare, bare, old), value[optional](), "", "Cents", "drop:")
	// Here the old record is evidently of another type, since it has no ID.
	check(t, sampled("msgpack", bare, encoded(one[int]{1})), value[optional](), "rws")

	rows := sampled("msgpack", bare, old)
	check(t, shape.Stored{Shape: must(rows.Rewrite(value[onlyID]()))}, value[onlyID](), "rws")
}

func TestRawTopicsAreJudgedByTheSample(t *testing.T) {
	for _, name := range []string{"", "bytes", "string"} {
		lines := sampled(name, `{"id":"a","cents":250}`, "poison")
		lines.Shape = after(t, lines, jsonValue[cents]()).Shape
		check(t, lines, jsonValue[amount](), "")
		if err := sampled(name, `{"id":"a","cents":250}`).Read(jsonValue[amount]()); err == nil {
			t.Errorf("%q: a rename was accepted", name)
		}
		check(t, sampled(name, "hello"), value[cents](), "r")
		check(t, sampled(name, "12345678", "1"), value[int64](), "")
		after(t, sampled(name, encoded(int64(250))), value[int64]())
		check(t, sampled(name, encoded(int64(250)), encoded(int64(-1))), value[float64](), "")
		after(t, sampled(name, encoded(2.5)), value[float64]())
	}
}

func TestRawWritersMayAddFields(t *testing.T) {
	s := sampled("json", `{"ID":"a","Amount":1}`)
	s.Shape = written(t, jsonValue[cents]()).Shape
	check(t, s, jsonValue[amount](), "rw")
}

func TestUntypedWritersAreSampled(t *testing.T) {
	s := sampled("json", `{"ID":"a","Cents":1}`)
	s.Shape = written(t, jsonValue[map[string]any]()).Shape
	check(t, s, jsonValue[amount](), "")
	check(t, s, jsonValue[cents](), "rw", "stored as map")
	s.Shape = written(t, jsonValue[any]()).Shape
	check(t, s, jsonValue[amount](), "", "Cents")
	check(t, s, jsonValue[cents](), "rws")
}

func TestAnOptionalFieldOfAnotherKindIsNoNewName(t *testing.T) {
	type optional struct {
		ID   string
		Note string `json:",omitempty"`
	}
	old := encoded(cents{"a", 1})
	bare := encoded(optional{ID: "a"})
	check(t, sampled("msgpack", old), value[optional](), "rw", "Cents")
	check(t, sampled("json", `{"ID":"a","Cents":1}`), jsonValue[optional](), "rw", "Cents")
	check(t, sampled("json", `{"ID":"a","Memo":"vip"}`), jsonValue[optional](), "", "Memo", "Note")
	check(t, sampled("msgpack", bare, old, old), value[optional](), "rws")
}

func TestAStoreGivesUpOnlyAFieldThatHasEnded(t *testing.T) {
	old := encoded(cents{"a", 1})
	bare := encoded(onlyID{"a"})
	check(t, sampled("msgpack", bare, old, bare), value[onlyID](), "rw", "drop:Cents")
	atOnce := shape.Stored{Shape: shape.Named("msgpack"), Sample: func() []shape.Record {
		return []shape.Record{{Bytes: []byte(bare)}, {Bytes: []byte(old)}}
	}}
	check(t, atOnce, value[onlyID](), "rw", "drop:Cents")
}

func TestAMapOrAnInterfaceDescribesNoNames(t *testing.T) {
	for _, loose := range []*shape.Shape{jsonValue[one[map[string]any]](), jsonValue[one[any]](), jsonValue[any]()} {
		s := sampled("json", `{"F":{"ID":"a","Amount":9}}`, `{"F":{"ID":"a","Cents":1}}`)
		s.Shape = written(t, jsonValue[one[cents]](), loose).Shape
		if err := s.Read(jsonValue[one[cents]]()); err == nil || !strings.Contains(err.Error(), "F.Amount") {
			t.Errorf("after %v: %v", loose, err)
		}
		s.Sample = sampled("json", `{"F":{"ID":"a","Cents":2,"Tax":1}}`).Sample
		if err := s.Read(jsonValue[one[cents]]()); err != nil {
			t.Errorf("after %v: %v", loose, err)
		}
	}
}

func TestRenamingSeveralFieldsOfAKeyNeedsAliases(t *testing.T) {
	s := written(t, key[struct{ User, Order string }]())
	check(t, s, key[struct{ UserID, Order string }](), "rws")
	check(t, s, key[struct{ OrderID, UserID string }](), "", "User, Order", "alias:")
	check(t, s, key[struct {
		UserID  string `streambed:"alias:User"`
		OrderID string `streambed:"alias:Order"`
	}](), "rws")
}

func TestTheKeysOfMapsAreNotRecorded(t *testing.T) {
	s := sampled("json", `{"F":{"ada@example.com":1},"G":{"bob@example.com":1}}`)
	recorded := must(json.Marshal(after(t, s, jsonValue[one[map[string]int]]()).Shape))
	if strings.Contains(string(recorded), "@") {
		t.Errorf("recorded %s", recorded)
	}
}

func TestSampledKeysMustKeepTheirBytes(t *testing.T) {
	s := sampled("msgpack", "poison", encodedKey(cents{"a", 1}))
	check(t, s, key[amount](), "rws")
	check(t, s, key[noted](), "")
	check(t, sampled("msgpack", encodedKey(one[float32]{1})), key[one[float64]](), "")
	check(t, sampled("json", `{"ID":"a","Cents":1}`), jsonKey[cents](), "rws")
	check(t, sampled("json", `{"Cents":1,"ID":"a"}`), jsonKey[cents](), "")
	check(t, sampled("", `{"Cents": 1, "ID": "a"}`), jsonKey[cents](), "r")
}
