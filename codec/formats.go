package codec

import (
	"encoding/json"
	"errors"

	"github.com/vmihailenco/msgpack/v5"
)

func newDefault[T any]() *builtin[T] {
	if b := newScalar[T](); b != nil {
		return b
	}
	return plain[T]("msgpack", msgpack.Marshal, msgpack.Unmarshal)
}

func plain[T any](name string, marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) *builtin[T] {
	return &builtin[T]{
		name: name,
		encode: func(dst []byte, v T) ([]byte, error) {
			b, err := marshal(&v)
			return append(dst, b...), err
		},
		decode: func(src []byte) (v T, err error) {
			defer contain(&err)
			err = unmarshal(src, &v)
			return v, err
		},
	}
}

// JSON returns the codec named "json".
func JSON[T any]() Codec[T] { return plain[T]("json", json.Marshal, json.Unmarshal) }

// Msgpack returns the codec named "msgpack".
func Msgpack[T any]() Codec[T] { return plain[T]("msgpack", msgpack.Marshal, msgpack.Unmarshal) }

// Binary returns the codec named "binary".
func Binary[T any]() Codec[T] { return refuse[T]("binary", errors.ErrUnsupported) }

// Text returns the codec named "text".
func Text[T any]() Codec[T] { return refuse[T]("text", errors.ErrUnsupported) }

// A Case is one member of a [Union].
type Case[I any] struct{}

// CaseOf declares that values of example's type are stored under tag.
func CaseOf[I any](tag string, example I) Case[I] { return Case[I]{} }

// Union returns a codec for several types behind the interface I.
func Union[I any](cases ...Case[I]) Codec[I] { return refuse[I]("msgpack", errors.ErrUnsupported) }
