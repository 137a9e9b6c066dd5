package shape_test

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/shape"
)

type renamed struct {
	ID     string
	Amount int64 `streambed:"alias:Cents"`
}

func TestAnAliasRenamesAField(t *testing.T) {
	check(t, written(t, jsonValue[cents]()), jsonValue[renamed](), "rws")
	check(t, written(t, value[struct{ Cents string }]()), value[renamed](), "", "string")
	for _, s := range []shape.Stored{written(t, value[cents]()), sampled("msgpack", encoded(cents{"a", 1}))} {
		check(t, s, value[renamed](), "rws")
		s = after(t, s, value[renamed]())
		check(t, s, value[renamed](), "rws")
		check(t, s, value[onlyID](), "rw")
		check(t, s, value[cents](), "w", "Cents was renamed to Amount", "alias:Cents")
		check(t, s, value[amount](), "w", "Cents was renamed to Amount", "alias:Cents")
		check(t, s, value[struct{ Cents, Amount int64 }](), "")
		check(t, s, value[struct {
			ID    string
			Total int64 `streambed:"alias:Amount"`
		}](), "w", "Total,alias:Cents")
		check(t, s, value[struct {
			ID    string
			Total int64 `streambed:"alias:Amount,alias:Cents"`
		}](), "rws")
	}
	check(t, written(t, value[renamed]()), value[amount](), "rws")
	check(t, written(t, value[struct{ Cents, Amount int64 }]()), value[renamed](), "", "both be read")
}

func TestAFieldCanBeDropped(t *testing.T) {
	type dropping struct {
		ID     string
		Amount int64
		_      struct{} `streambed:"drop:Cents"`
	}
	s := written(t, value[cents]())
	check(t, s, value[dropping](), "rws")
	s = after(t, s, value[dropping]())
	check(t, s, value[struct{ ID, Note string }](), "", "Amount", "Note")
	check(t, s, value[struct {
		amount
		Note string
	}](), "rw", "Cents")
}

func TestAFallbackTakesAnyCase(t *testing.T) {
	type other codec.UnknownCase
	s := written(t, union(codec.CaseOf[any]("paid", cents{})))
	check(t, s, union(codec.CaseOf[any]("opened", onlyID{}), codec.Fallback[any](other{})), "rws")
}

func convert[Old, New any](Old) (_ New, _ error) { return }

func upgrade[Old, New any]() codec.Codec[New] { return codec.Upgrade(nil, nil, convert[Old, New]) }

func TestAnUpgradeShutsOutTheOldType(t *testing.T) {
	floats := upgrade[int64, float64]()
	check(t, written(t, value[int32]()), valueBy(floats), "", "int32")
	for _, s := range []shape.Stored{{}, written(t, value[int64]()), sampled("int64", encoded(int64(1)))} {
		check(t, s, valueBy(floats), "rws")
		s = after(t, s, valueBy(floats))
		check(t, s, value[int64](), "", "codec.Upgrade")
		check(t, s, value[float64](), "", "codec.Upgrade")
		check(t, s, value[string](), "r")
		check(t, s, value[[]byte](), "rw")
		check(t, s, valueBy(upgrade[int64, cents]()), "", "type 2")

		chained := valueBy(codec.Upgrade(floats, nil, convert[float64, cents]))
		check(t, s, chained, "rws")
		check(t, after(t, s, chained), valueBy(floats), "")
	}
	check(t, written(t, valueBy(upgrade[string, cents]())), value[string](), "")
	check(t, written(t, valueBy(upgrade[int64, string]())), valueBy(upgrade[int64, cents]()), "")
}

func TestBothTypesOfAnUpgradeAreChecked(t *testing.T) {
	same := upgrade[cents, cents]()
	check(t, written(t, value[cents]()), valueBy(upgrade[amount, cents]()), "", "type 1", "Amount")
	check(t, written(t, value[one[float64]]()), valueBy(upgrade[one[int32], cents]()), "", "type 1")
	s := written(t, value[cents](), valueBy(same))
	check(t, s, value[cents](), "")
	check(t, s, valueBy(upgrade[cents, noted]()), "rws")
	check(t, s, valueBy(upgrade[cents, amount]()), "", "type 2", "Amount")

	copied := sampled("msgpack", string(must(same.Append(nil, cents{}))), encoded(cents{}))
	check(t, copied, valueBy(upgrade[cents, amount]()), "", "type 2")
}

// A wrapper marshals itself as the value that it holds.
type wrapper[T any] struct{ held T }

func (w wrapper[T]) MarshalJSON() ([]byte, error)  { return json.Marshal(w.held) }
func (w *wrapper[T]) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &w.held) }

// A converting type reads a former name by a method.
type converting amount

func (c *converting) UnmarshalJSON(b []byte) error {
	var old cents
	err := json.Unmarshal(b, &old)
	*c = converting{old.ID, old.Cents}
	return err
}

func TestTypesThatMarshalThemselvesAreSampled(t *testing.T) {
	format1 := sampled("json", `{"F":[{"ID":"a","Cents":250}]}`)
	for _, s := range []shape.Stored{format1, after(t, format1, jsonValue[one[[]wrapper[cents]]]())} {
		check(t, s, jsonValue[one[[]wrapper[noted]]](), "rws")
		if err := s.Read(jsonValue[one[[]wrapper[amount]]]()); err == nil {
			t.Error("a rename was accepted")
		}
		check(t, s, jsonValue[one[[]wrapper[onlyID]]](), "rw", "F[].Cents")
	}
	check(t, format1, jsonValue[one[[]wrapper[amount]]](), "", "F[].Cents", "F[].Amount")
	check(t, format1, jsonValue[one[[]converting]](), "rws")
	check(t, written(t, jsonValue[cents]()), jsonValue[wrapper[cents]](), "r", "marshals itself")
	check(t, sampled("binary", "hello"), value[netip.Addr](), "r", "fits none")
}
