package access

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
)

// DB returns the database of an engine that was opened with options which streambed.Open
// does not offer. It is nil if e is.
func DB(e *engine.DB) *streambed.DB { return (*streambed.DB)(e) }
