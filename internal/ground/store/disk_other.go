//go:build !linux

package store

func (f *realFile) SyncData() error                     { return f.Sync() }
func (*realFile) SyncTo(int64) (fullSync bool, _ error) { return false, nil }
func (*realFile) Preallocate(_, _ int64) error          { return nil }
func (*realFile) Prefetch(_, _ int64) error             { return nil }
