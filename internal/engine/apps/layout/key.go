package layout

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// AppendKey appends key so that more bytes can follow it. Keys keep their order, and
// none is a prefix of another.
func AppendKey(dst, key []byte) []byte { return append(AppendKeyPrefix(dst, key), 0, 1) }

// AppendKeyPrefix is AppendKey without the mark of the end. So the result is a prefix of
// what AppendKey gives for any key that begins with key.
func AppendKeyPrefix(dst, key []byte) []byte {
	if bytes.IndexByte(key, 0) < 0 {
		return append(dst, key...)
	}
	for _, b := range key { // most such keys are numbers, which are short
		dst = append(dst, b)
		if b == 0 {
			dst = append(dst, 0xff)
		}
	}
	return dst
}

var errKey = errors.New("a stored key is malformed")

// CutKey undoes AppendKey, into a new slice.
func CutKey(b []byte) (key, rest []byte, err error) {
	key = []byte{}
	for {
		before, after, _ := bytes.Cut(b, []byte{0})
		key = append(key, before...)
		if len(after) == 0 || after[0] != 1 && after[0] != 0xff {
			return nil, nil, errKey
		}
		if after[0] == 1 {
			return key, after[1:], nil
		}
		key = append(key, 0)
		b = after[1:]
	}
}

// AppendInt appends a time or a count in 8 bytes that sort by value.
func AppendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
}

// CutInts undoes AppendInt for each of into, and returns what follows them.
func CutInts(b []byte, into ...*int64) (rest []byte, err error) {
	if len(b) < 8*len(into) {
		return nil, errKey
	}
	for _, n := range into {
		*n = int64(binary.BigEndian.Uint64(b) ^ 1<<63)
		b = b[8:]
	}
	return b, nil
}

// AppendWindow appends a key with two numbers that order its entries: a window's start
// and end, or a record's time and arrival.
func AppendWindow(dst, key []byte, start, end int64) []byte {
	return AppendInt(AppendInt(AppendKey(dst, key), start), end)
}

// CutWindow undoes AppendWindow, into a new slice.
func CutWindow(stored []byte) (key []byte, start, end int64, err error) {
	key, rest, err := CutKey(stored)
	if err == nil {
		_, err = CutInts(rest, &start, &end)
	}
	return key, start, end, err
}
