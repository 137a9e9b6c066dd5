package shape

import (
	"bytes"
	"fmt"
	"strconv"
)

// A value that was written after an upgrade begins with a mark, such as "\xc1v2:float64:".
// No msgpack, JSON or UTF-8 begins with its first byte, and it is longer than any number,
// so no value from before the first upgrade can be taken for one.
const markPrefix = "\xc1v"

// Mark returns what precedes each value of a version from 2 on, in a built-in format.
func Mark(version int, format string) string {
	return fmt.Sprintf("%s%d:%s:", markPrefix, version, format)
}

// CutMark splits a stored value. One without a mark is of version 1, and names no format.
func CutMark(stored []byte) (version int, format string, value []byte) {
	rest, marked := bytes.CutPrefix(stored, []byte(markPrefix))
	if !marked {
		return 1, "", stored
	}
	digits, rest, _ := bytes.Cut(rest, []byte(":"))
	name, value, complete := bytes.Cut(rest, []byte(":"))
	version, err := strconv.Atoi(string(digits))
	if !complete || err != nil || version < 2 || len(name) < len("json") {
		return 1, "", stored
	}
	return version, string(name), value
}
