package remote

import (
	"time"

	"github.com/streambed/streambed/log"
)

// A Start is a log.Start with exported fields, so that it can cross the socket. At most one is set.
type Start struct {
	Earliest, Latest bool
	Offset           *int64
	Time             *time.Time
}

// PackStart returns start in the form that crosses the socket.
func PackStart(start log.Start) Start {
	if offset, ok := start.Offset(); ok {
		return Start{Offset: &offset}
	}
	if t, ok := start.Time(); ok {
		return Start{Time: &t}
	}
	return Start{Earliest: start == log.Earliest(), Latest: start == log.Latest()}
}

// Unpack undoes PackStart.
func (s Start) Unpack() log.Start {
	switch {
	case s.Earliest:
		return log.Earliest()
	case s.Latest:
		return log.Latest()
	case s.Offset != nil:
		return log.AtOffset(*s.Offset)
	case s.Time != nil:
		return log.AtTime(*s.Time)
	}
	return log.Start{}
}
