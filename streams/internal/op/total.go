package op

import (
	"reflect"

	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/streams/internal/state"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A total calculates a sum or a mean. Its summary is an exactSum.
type total struct {
	s *summarizer
	// inRow says that the row is the exact sum, which is so for integers that never leave.
	inRow bool

	sum             exactSum
	variable        untyped.Ref
	operand, result reflect.Value // the summarizer's operand, and variable
	summary, row    []byte
}

func newTotal(s *summarizer, retracts bool) *total {
	t := &total{s: s, variable: s.Values.Type.New(), operand: s.Operands.Type.Reflect(s.operand)}
	t.result = s.Values.Type.Reflect(t.variable)
	t.inRow = !retracts && !t.result.CanFloat()
	return t
}

func (t *total) begin([]byte) { t.sum.reset() }

func (t *total) include(summary, row []byte) {
	store := t.s.step.Store
	if !t.inRow {
		store.Check(t.sum.include(summary))
	} else if store.Check(t.s.Values.Decode(row, t.variable)) {
		t.addNumber(t.result, 1)
	}
}

func (t *total) add(member) { t.addNumber(t.operand, 1) }

func (t *total) remove(member) { t.addNumber(t.operand, -1) }

func (t *total) addNumber(n reflect.Value, sign int64) {
	switch {
	case n.CanInt():
		t.sum.addInt(n.Int(), sign)
	case n.CanUint():
		t.sum.addUint(n.Uint(), sign)
	default:
		t.sum.addFloat(n.Float(), sign)
	}
}

func (t *total) save(bool) saved {
	if t.sum.count <= 0 {
		return saved{empty: true}
	}
	err := t.setResult()
	if err == nil {
		t.row, err = state.AppendValue(t.row[:0], t.s.Values, t.variable)
	}
	t.s.step.Check(err)
	if !t.inRow {
		t.summary = t.sum.append(t.summary[:0])
	}
	return saved{summary: t.summary, row: t.row}
}

func (t *total) setResult() error {
	result, whole := t.result, &t.sum.mantissa
	switch {
	case t.s.Kind == layout.KindMean:
		result.SetFloat(t.sum.over(t.sum.count, float64Precision))
	case result.Kind() == reflect.Float64:
		result.SetFloat(t.sum.over(1, float64Precision))
	case result.Kind() == reflect.Float32:
		result.SetFloat(t.sum.over(1, float32Precision))
	case result.CanInt() && whole.IsInt64() && !result.OverflowInt(whole.Int64()):
		result.SetInt(whole.Int64())
	case result.CanUint() && whole.IsUint64() && !result.OverflowUint(whole.Uint64()):
		result.SetUint(whole.Uint64())
	default:
		return errs.Bare(errs.New(errs.TooLarge,
			"the sum %v overflows %v; have the function return a wider integer or a float64, and give the store a new name", whole, t.s.Values.Type))
	}
	return nil
}
