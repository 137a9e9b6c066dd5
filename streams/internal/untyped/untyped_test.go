package untyped

import (
	"math/rand"
	"net/netip"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
)

type (
	list   struct{ Next *list }
	hidden struct {
		Shown  int
		hidden string
	}
	skipped struct {
		Field int `msgpack:"-"`
	}
	stamped struct {
		Name string
		At   time.Time
	}
	marshaled []int
)

func (*marshaled) MarshalText() ([]byte, error) { return nil, nil }

func TestTraits(t *testing.T) {
	for of, want := range map[reflect.Type]traits{
		reflect.TypeFor[[2]string]():            {flat: true, plain: true},
		reflect.TypeFor[stamped]():              {flat: true, plain: true, hasTime: true},
		reflect.TypeFor[map[time.Time]int]():    {plain: true, hasTime: true},
		reflect.TypeFor[struct{ A, B []int }](): {plain: true},
		reflect.TypeFor[*int]():                 {plain: true},
		reflect.TypeFor[hidden]():               {flat: true},
		reflect.TypeFor[skipped]():              {flat: true},
		reflect.TypeFor[struct{ time.Time }]():  {flat: true, hasTime: true},
		reflect.TypeFor[[]hidden]():             {},
		reflect.TypeFor[[]complex128]():         {},
		reflect.TypeFor[[]any]():                {},
		reflect.TypeFor[[1]func()]():            {},
		reflect.TypeFor[list]():                 {},
		reflect.TypeFor[[]marshaled]():          {},
		reflect.TypeFor[netip.Addr]():           {},
	} {
		expect.Equal(t, traitsOf(of, map[reflect.Type]bool{}), want, of.String())
	}
}

type nested struct {
	Bytes    []byte
	Pointers [2]**int
	Lists    map[int8][]*int16
	Structs  []struct{ Maps map[bool]map[uint8]string }
}

// scribble changes all that can be reached from v.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			scribble(v.Field(i))
		}
	case reflect.Array, reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Pointer:
		scribble(v.Elem())
	case reflect.Map:
		for _, element := range v.Seq2() {
			scribble(element)
		}
		v.Clear()
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestDeepCopySharesNothing(t *testing.T) {
	of := TypeOf[nested]()
	for seed := range int64(30) {
		generate := func() nested {
			v, _ := quick.Value(reflect.TypeFor[nested](), rand.New(rand.NewSource(seed)))
			return v.Interface().(nested)
		}
		var clone nested
		original := generate()
		size := of.DeepCopy(To(&clone), To(&original))
		expect.Equal(t, reflect.DeepEqual(clone, original), true, "the copy is equal")
		expect.Equal(t, size >= len(original.Bytes), true, "its size is counted")
		scribble(reflect.ValueOf(&clone))
		expect.Equal(t, reflect.DeepEqual(original, generate()), true, "the original is unchanged")
	}
}

func TestDeepCopySharesNoSpareRoom(t *testing.T) {
	var clone nested
	original := nested{Bytes: make([]byte, 0, 1)}
	TypeOf[nested]().DeepCopy(To(&clone), To(&original))
	clone.Bytes = append(clone.Bytes, 1)
	expect.Equal(t, original.Bytes[:1], []byte{0})
}

func TestDeepCopyKeepsUnexportedFieldsOfAFlatValue(t *testing.T) {
	var clone hidden
	TypeOf[hidden]().DeepCopy(To(&clone), To(&hidden{1, "two"}))
	expect.Equal(t, clone, hidden{1, "two"})
}

// careless takes the name of a built-in codec, and ignores the slice that it is given.
type careless struct{}

func (careless) Name() string                              { return "string" }
func (careless) Append(_ []byte, s string) ([]byte, error) { return []byte(s), nil }
func (careless) Decode(b []byte) (string, error)           { return string(b), nil }

func TestOnlyBuiltInCodecsAreTrusted(t *testing.T) {
	trust := func(c *Codec) [3]bool { return [3]bool{c.Faithful(), c.Exact(), c.ReadsAnything()} }
	expect.Equal(t, trust(CodecOf(TypeOf[string](), codec.String())), [3]bool{true, true, true}, "string")
	expect.Equal(t, trust(CodecOf(TypeOf[stamped](), codec.Msgpack[stamped]())), [3]bool{true, false, false}, "a time")
	expect.Equal(t, trust(CodecOf(TypeOf[string](), codec.JSON[string]())), [3]bool{}, "JSON")
	expect.Equal(t, trust(CodecOf[string](TypeOf[string](), careless{})), [3]bool{}, "a user's")
}

func TestAppendKeepsWhatCameBefore(t *testing.T) {
	for _, c := range []codec.Codec[string]{codec.String(), careless{}} {
		for room := range 5 {
			got, err := CodecOf(TypeOf[string](), c).Append(append(make([]byte, 0, 1+room), 'a'), To(new("bcd")))
			expect.OK(t, err)
			expect.Equal(t, string(got), "abcd")
		}
	}
}

func TestTheVariablesOfAColumnNeverMove(t *testing.T) {
	column := TypeOf[stamped]().NewColumn()
	var variables []*stamped
	for row := range 3 * pageRows {
		column.Grow(row + 1)
		variables = append(variables, As[stamped](column.At(row)))
		variables[row].Name = string(rune(row))
	}
	for row, variable := range variables {
		expect.Equal(t, As[stamped](column.At(row)) == variable && variable.Name == string(rune(row)), true, "in place")
	}
}
