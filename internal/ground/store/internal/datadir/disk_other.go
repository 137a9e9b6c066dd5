//go:build !linux

package datadir

func (f *osFile) SyncData() error                     { return f.Sync() }
func (*osFile) SyncTo(int64) (fullSync bool, _ error) { return false, nil }
func (*osFile) Preallocate(_, _ int64) error          { return nil }
func (*osFile) Prefetch(_, _ int64) error             { return nil }
