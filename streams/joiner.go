package streams

import (
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/streams/internal/op"
	"github.com/streambed/streambed/streams/internal/untyped"
)

// A joining is a join as it was declared.
type joining struct {
	kind   layout.JoinType
	given  bool // its functions are not nil
	values valueForm
	join   func(k, left, right untyped.Ref, hasLeft, hasRight bool, result untyped.Ref)
	opts   []Option
}

func (j *joining) joiner() op.Joiner { return op.Joiner{Join: j.join, Result: j.values.of} }

// label begins the name of the join's step.
func (j *joining) label() string {
	if j.kind == layout.InnerJoin {
		return "join"
	}
	return string(j.kind) + " join"
}

//go:noinline
func innerJoin[K, L, R, V any](f func(K, L, R) V, opts []Option) *joining {
	return &joining{layout.InnerJoin, f != nil, valuesBy[V](nil), func(k, l, r untyped.Ref, _, _ bool, result untyped.Ref) {
		*untyped.As[V](result) = f(*untyped.As[K](k), *untyped.As[L](l), *untyped.As[R](r))
	}, opts}
}

//go:noinline
func leftJoin[K, L, R, V any](f func(K, L, R, bool) V, opts []Option) *joining {
	return &joining{layout.LeftJoin, f != nil, valuesBy[V](nil), func(k, l, r untyped.Ref, _, hasRight bool, result untyped.Ref) {
		*untyped.As[V](result) = f(*untyped.As[K](k), *untyped.As[L](l), *untyped.As[R](r), hasRight)
	}, opts}
}

//go:noinline
func outerJoin[K, L, R, V any](f func(K, L, bool, R, bool) V, opts []Option) *joining {
	return &joining{layout.OuterJoin, f != nil, valuesBy[V](nil), func(k, l, r untyped.Ref, hasLeft, hasRight bool, result untyped.Ref) {
		*untyped.As[V](result) = f(*untyped.As[K](k), *untyped.As[L](l), hasLeft, *untyped.As[R](r), hasRight)
	}, opts}
}
