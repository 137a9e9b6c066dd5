package mirror

import (
	"math"
	"time"
)

// The client takes a record's time through 64 bits of nanoseconds, which wrap around
// before 1678 and after 2261. A record here can be of any year from 1 to 9999.

// clientCanWrite reports whether the client can write a time.
func clientCanWrite(millis int64) bool {
	return math.MinInt64/1_000_000 <= millis && millis <= math.MaxInt64/1_000_000
}

// millisOf returns the time that the client read, even if it wrapped. A million is 2^6
// times an odd number, so multiplying by it loses only the top six bits, and can be undone.
func millisOf(t time.Time) int64 {
	const inverse = 76480200929599801 // of 15625, modulo 2^58
	return t.UnixNano() * inverse >> 6
}
