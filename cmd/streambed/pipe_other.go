//go:build !unix

package main

import "context"

// waitForReaderToLeave cannot tell here. The next write does.
func waitForReaderToLeave(context.Context, osFile) bool { return false }
