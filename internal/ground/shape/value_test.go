package shape_test

import (
	"encoding/json"
	"net/netip"
	"testing"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

type (
	cents struct {
		ID    string
		Cents int64
	}
	amount struct {
		ID     string
		Amount int64
	}
	noted struct {
		ID    string
		Cents int64
		Note  string
	}
	onlyID      struct{ ID string }
	one[T any]  struct{ F T }
	tree[T any] struct {
		Leaf     T
		Children []*tree[T]
	}
)

func TestARenameIsRefusedAtAnyDepth(t *testing.T) {
	check(t, written(t, value[cents]()), value[amount](), "", "field Cents", "field Amount", `msgpack:"Amount,alias:Cents"`, "drop:Cents")
	check(t, written(t, jsonValue[cents]()), jsonValue[amount](), "", `streambed:"alias:Cents"`)
	check(t, written(t, value[one[[]cents]]()), value[one[[]*amount]](), "", "F[].Cents", "F[].Amount")
	check(t, written(t, value[map[int]cents]()), value[map[int]amount](), "", "[].Cents")
	check(t, written(t, value[tree[cents]]()), value[tree[amount]](), "", "Leaf.Cents")
	check(t, written(t, value[struct{ cents }]()), value[struct{ amount }](), "", "Cents")
	check(t, written(t, value[cents](), value[onlyID]()), value[amount](), "", "Cents")

	type moved struct {
		F     onlyID
		Cents int64
	}
	check(t, written(t, value[one[cents]]()), value[moved](), "", "F.Cents")
}

func TestFieldsCanBeAddedAndLeftOut(t *testing.T) {
	s := written(t, value[cents]())
	s.Sample = func() []shape.Record { panic("the shape tells all") }
	check(t, s, value[noted](), "rws")
	check(t, s, value[struct{ cents }](), "rws")
	check(t, s, value[*cents](), "rws")
	check(t, s, value[any](), "rws")
	check(t, s, value[map[string]any](), "rws")
	check(t, s, value[onlyID](), "rw", "field Cents", "drop:Cents")
	check(t, written(t, value[one[*int]]()), value[one[int]](), "rw", "field F is stored as a pointer")
	check(t, written(t, value[cents](), value[noted]()), value[cents](), "rw", "field Note")
	check(t, written(t, value[tree[cents]]()), value[tree[noted]](), "rws")
}

func TestNumbersInFields(t *testing.T) {
	check(t, written(t, value[one[int32]]()), value[one[int]](), "rws")
	check(t, written(t, value[one[uint32]]()), value[one[int64]](), "rws")
	check(t, written(t, value[one[float32]]()), value[one[*float64]](), "rws")
	check(t, written(t, value[one[int64]]()), value[one[float64]](), "rws")
	s := written(t, value[one[int64]]())
	check(t, s, value[one[int32]](), "rw", "field F is stored as int64, but is declared as int32")
	check(t, s, value[one[float32]](), "", "float32", "codec.Upgrade")
	check(t, s, value[one[uint64]](), "rw")
	check(t, written(t, value[one[float64]]()), value[one[int64]](), "w")
	check(t, written(t, value[one[float64]]()), value[one[float32]](), "w")
	check(t, s, value[one[string]](), "")
	check(t, s, value[one[[]int64]](), "")
	check(t, s, value[map[string]string](), "")
	check(t, written(t, value[[2]int]()), value[[3]int](), "")
	check(t, written(t, value[map[int]bool]()), value[map[string]bool](), "")
}

func TestFormats(t *testing.T) {
	s := written(t, value[int64]())
	check(t, s, value[time.Duration](), "rws")
	check(t, s, value[float64](), "", "stored as int64, but is declared as float64")
	check(t, s, value[int32](), "")
	check(t, s, value[string](), "r")
	check(t, s, value[[]byte](), "rw")
	check(t, written(t, value[cents]()), jsonValue[cents](), "")
	check(t, written(t, jsonValue[cents]()), value[string](), "rw")
	check(t, written(t, value[string]()), value[int64](), "")
}

func TestOwnCodecsAreKnownByNameAlone(t *testing.T) {
	if ownCodec("string").Builtin() || !value[string]().Builtin() {
		t.Error("a name was trusted")
	}
	if a, b := ownCodec("proto"), ownCodec("proto"); a != b {
		t.Error("one codec has two shapes")
	}
	check(t, written(t, value[int64]()), ownCodec("bytes"), "r")
	check(t, written(t, value[cents]()), ownCodec("msgpack"), "rws")
	check(t, written(t, ownCodec("proto")), ownCodec("avro"), "r")
	check(t, written(t, ownCodec("proto")), value[cents](), "")
}

func TestJSONsOwnRules(t *testing.T) {
	type lower struct {
		F int `json:"f"`
	}
	type both struct {
		F int
		G int `json:"f"`
	}
	type quoted struct {
		F string `json:",string"`
	}
	check(t, written(t, jsonValue[one[int]]()), jsonValue[lower](), "rws")
	check(t, written(t, value[one[int]]()), value[lower](), "")
	check(t, written(t, jsonValue[one[int]]()), jsonValue[both](), "rws")
	check(t, written(t, jsonValue[both]()), jsonValue[lower](), "", "both be read")
	check(t, written(t, jsonValue[quoted]()), jsonValue[one[string]](), "", `"string"`)
	check(t, written(t, jsonValue[one[string]]()), jsonValue[one[[]byte]](), "")
	check(t, written(t, value[one[string]]()), value[one[[]byte]](), "rws")
	check(t, written(t, jsonValue[cents]()), jsonValue[json.RawMessage](), "rws")
}

type level int

func (level) MarshalText() ([]byte, error) { return []byte("high"), nil }
func (*level) UnmarshalText([]byte) error  { return nil }

func TestGainingMethodsChangesAType(t *testing.T) {
	check(t, written(t, value[one[int]]()), value[one[level]](), "", "MarshalText")
	check(t, written(t, value[one[level]]()), value[one[netip.Addr]](), "", "MarshalBinary")
	check(t, written(t, value[one[string]]()), value[one[level]](), "rws")
}

func union(cases ...codec.Case[any]) *shape.Shape { return valueBy(codec.Union(cases...)) }

func TestUnions(t *testing.T) {
	of := codec.CaseOf[any]
	paid := of("paid", cents{})
	opened := of("opened", onlyID{})
	check(t, written(t, value[cents]()), union(paid), "", "stored as struct", "declared as union")
	s := written(t, union(paid, opened))
	check(t, s, value[cents](), "")
	check(t, s, union(opened, paid, of("noted", noted{})), "rws")
	check(t, s, union(paid), "rw", `"opened"`, "codec.Fallback")
	check(t, s, union(opened, of("paid", amount{})), "", "paid.Cents", "paid.Amount")
	check(t, s, union(opened, of("settled", cents{})), "", `"paid"`, `"settled"`)
}

func TestKeysKeepTheirBytesAndMeaning(t *testing.T) {
	type route struct{ From, To string }
	type lettered struct {
		A string `streambed:"alias:From"`
		B string `streambed:"alias:To"`
	}
	for _, s := range []shape.Stored{written(t, key[route]()), written(t, key[route](), key[lettered]())} {
		check(t, s, key[struct{ Origin, To string }](), "rws")
		check(t, s, key[struct{ To, From string }](), "", "position")
		check(t, s, key[struct{ To, Via string }](), "", "position")
		check(t, s, key[struct{ From string }](), "")
		check(t, s, key[struct{ From, To, Via string }](), "")
		check(t, s, key[struct{ From, To []byte }](), "")
	}
	check(t, sampled("int64"), key[int32](), "", "a key's encoding cannot change")
	check(t, written(t, key[int64]()), key[string](), "r", "a key's encoding cannot change")
	check(t, written(t, key[one[int64]]()), key[one[int32]](), "rw")
	check(t, written(t, key[one[int32]]()), key[one[int64]](), "rws")
	check(t, written(t, key[one[int32]]()), key[one[float64]](), "")
	check(t, written(t, key[one[float32]]()), key[one[float64]](), "")
	check(t, written(t, key[one[*int]]()), key[one[int]](), "w")
	check(t, written(t, key[tree[route]]()), key[tree[struct{ To, From string }]](), "", "Leaf.To")

	s := written(t, jsonKey[route]())
	check(t, s, jsonKey[struct{ From, To string }](), "rws")
	check(t, s, jsonKey[struct{ FROM, To string }](), "", "names")
	check(t, s, jsonKey[struct{ To, From string }](), "")
	check(t, s, jsonKey[struct {
		From string
		To   string `json:",omitempty"`
	}](), "", "options")
}
