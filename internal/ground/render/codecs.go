package render

import "slices"

// Knows reports whether a codec is built in, so that what [Show] gives is the value and not only its bytes.
func Knows(codecName string) bool {
	_, isScalar := scalars[codecName]
	return isScalar || slices.Contains([]string{"string", "bytes", "binary", "json", "msgpack"}, codecName)
}
