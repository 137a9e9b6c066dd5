//go:build !linux

package bench_test

import (
	"os"
)

func syncData(f *os.File) error { return f.Sync() }
