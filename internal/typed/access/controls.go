package access

import "context"

// Controls are what the test driver can do with a streams application, beyond its public methods.
type Controls struct {
	// EndWait catches up, and then takes every partition as idle, as if IdleAfter had passed.
	EndWait func(ctx context.Context) error
	// EventTimes has, by topic, the functions of the sources that take a record's time from its encoded key and value.
	// One returns false for a record that it fails on.
	EventTimes map[string][]func(key, value []byte) (unixMilli int64, ok bool)
}

type controlsKey struct{}

// WithControls returns a context with which streams.Start fills in c.
func WithControls(ctx context.Context, c *Controls) context.Context {
	return context.WithValue(ctx, controlsKey{}, c)
}

// ControlsIn returns what WithControls was given, or nil.
func ControlsIn(ctx context.Context) *Controls {
	c, _ := ctx.Value(controlsKey{}).(*Controls)
	return c
}
