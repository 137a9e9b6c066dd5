package mirror

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/streambed/streambed/log"
)

// fingerprint tells a record from any other. Push stores one, so it must never change.
func fingerprint(r *log.Entry) string {
	sum := sha256.New()
	number := func(n int64) { sum.Write(binary.BigEndian.AppendUint64(nil, uint64(n))) }
	field := func(b []byte) {
		if b == nil {
			number(-1)
			return
		}
		number(int64(len(b)))
		sum.Write(b)
	}
	number(r.Offset)
	number(r.Time)
	field(r.Key)
	field(r.Value)
	for _, h := range r.Headers {
		field(append([]byte{}, h.Key...))
		field(h.Value)
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
