//go:build !unix

package kafka

import "math"

func maxOpenFiles() uint64 { return math.MaxUint64 }
