//go:build unix

package main

import (
	"context"

	"golang.org/x/sys/unix"
)

// waitForReaderToLeave returns true once nobody reads the pipe f, and false if ctx ends first.
func waitForReaderToLeave(ctx context.Context, f osFile) bool {
	const timeoutMillis = 100
	polled := []unix.PollFd{{Fd: int32(f.Fd())}} //nolint:gosec // a descriptor is a C int
	for ctx.Err() == nil {
		// With no events asked for, poll reports only errors and hang-ups.
		if n, _ := unix.Poll(polled, timeoutMillis); n > 0 {
			return polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
	return false
}
