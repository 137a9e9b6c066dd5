// Package rerun tells a call whether it comes from a function that is being run again over history. It goes by
// the goroutine's stack, since the function is a user's and need not pass a context on.
package rerun

import (
	"runtime"
	"strings"
)

// Again calls a function for input that has had its effects already.
//
//go:noinline
func Again(f func() error) error { return f() }

// First calls one for input that has not, though its own caller may be run again.
//
//go:noinline
func First(f func() error) error { return f() }

// Inside reports whether the nearest of those among the callers is Again.
func Inside() bool {
	const deepest = 1024
	callers := make([]uintptr, deepest)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	self, more := frames.Next()
	prefix := strings.TrimSuffix(self.Function, "Inside")
	for more {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == prefix+"Again" || frame.Function == prefix+"First" {
			return frame.Function == prefix+"Again"
		}
	}
	return false
}
