//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package store

// flockDir leaves it to Pebble's lock.
func flockDir(string) (unlock func(), ok bool) { return func() {}, true }
