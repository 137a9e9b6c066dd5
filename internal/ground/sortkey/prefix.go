package sortkey

import "bytes"

// TextPrefix takes the sort key of a string or of bytes, and returns what begins the sort key of every
// such value that begins with it. It reports false for other values, and for JSON's times.
func TextPrefix(key []byte) (prefix []byte, ok bool) {
	r := reader{rest: key}
	if tag := r.tag(); tag != tagString && tag != tagBinary {
		return nil, false
	}
	r.text()
	if r.failed || r.peek() == markUTC {
		return nil, false
	}
	return key[:len(key)-len(r.rest)-1], true
}

// MsgpackFields takes the sort key of an array or a map, and returns the bounds of those that have the
// same first n elements or members. It reports false for other values, and for one that has fewer.
func MsgpackFields(key []byte, n int) (lower, upper []byte, ok bool) {
	return fields(key, n, (*reader).msgpack)
}

// JSONFields is MsgpackFields for JSON.
func JSONFields(key []byte, n int) (lower, upper []byte, ok bool) {
	return fields(key, n, (*reader).json)
}

func fields(key []byte, n int, read func(r *reader, dst []byte, depth int) []byte) (lower, upper []byte, ok bool) {
	r := reader{rest: key}
	tag := r.tag()
	if tag != tagArray && tag != tagMap {
		return nil, nil, false
	}
	for i := 0; i < n && !r.failed; i++ {
		if r.peek() == tagEnd {
			return nil, nil, false
		}
		read(&r, nil, 1)
		if tag == tagMap {
			read(&r, nil, 1)
		}
	}
	lower = key[:len(key)-len(r.rest)]
	// A tag comes next. An escaped zero would make the last text a longer one, and markUTC a time.
	return lower, append(bytes.Clone(lower), markUTC), !r.failed
}
