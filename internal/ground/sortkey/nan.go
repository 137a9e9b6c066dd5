package sortkey

import "bytes"

// What appendFlipped makes of the positive infinities. Only NaN is above them.
var (
	infinity32 = []byte{0xff, 0x80, 0, 0}
	infinity64 = []byte{0xff, 0xf0, 0, 0, 0, 0, 0, 0}
)

// LowerNaNs changes what [FromMsgpack] has made, so that each NaN in it sorts before every number rather than after.
func LowerNaNs(key []byte) {
	r := reader{rest: key}
	lower := func(infinity []byte) {
		if float := r.take(len(infinity)); bytes.Compare(float, infinity) > 0 {
			clear(float)
		}
	}
	for len(r.rest) > 0 {
		switch tag := r.tag(); tag {
		case tagFloat32:
			lower(infinity32)
		case tagFloat64:
			lower(infinity64)
		case tagString, tagBinary, tagExtension, markSpelling:
			r.text()
		case tagEnd, tagNil, tagFalse, tagTrue, tagTime, tagArray, tagMap: // values follow, if anything
		default:
			r.integer(tag)
		}
	}
}
