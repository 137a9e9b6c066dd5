// Package pool is sync.Pool with a type.
package pool

import "sync"

// Of recycles values of T. Its zero value is ready to use.
type Of[T any] struct{ pool sync.Pool }

// Get returns a value as it was put back, or a new zero one.
func (p *Of[T]) Get() *T {
	if v, ok := p.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

// Put gives v up.
func (p *Of[T]) Put(v *T) { p.pool.Put(v) }
