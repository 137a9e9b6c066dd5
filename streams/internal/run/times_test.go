package run

import (
	"bytes"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streams/internal/watermark"
)

// FuzzStoredTimes checks that the times which are accepted can be taken from each other without overflow.
func FuzzStoredTimes(f *testing.F) {
	f.Add([]byte{})
	f.Add(appendInts(nil, watermark.Beginning, -watermark.Beginning/2))
	f.Add(appendInts(nil, watermark.Beginning, watermark.Never))
	f.Fuzz(func(t *testing.T, stored []byte) {
		var a, b int64
		if err := (&App{name: "app"}).cutTimes(stored, &a, &b); err != nil {
			expect.Error(t, err, errs.Corrupt, "application app")
		} else if !bytes.HasPrefix(stored, appendInts(nil, a, b)) || max(a, b)-min(a, b)+watermark.Forever < 0 {
			t.Errorf("accepted as %d and %d", a, b)
		}
	})
}
