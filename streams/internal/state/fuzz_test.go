package state

import (
	"bytes"
	"cmp"
	"testing"

	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/engine/apps/layout"
)

func FuzzRow(f *testing.F) {
	f.Add(append(layout.AppendRowTime(nil, -5), "12345678"...))
	f.Add(layout.AppendRowTime(nil, 1<<62))
	f.Add(bytes.Repeat([]byte{0xff}, 19))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, stored []byte) {
		numbers := codec.Number[int64]()
		row, err := decodeRow(numbers, stored)
		if _, value, splitErr := layout.SplitRow(stored); (err == nil) != (splitErr == nil && len(value) == 8) {
			t.Fatalf("a value of %d bytes gave %v", len(value), err)
		}
		if err != nil {
			return
		}
		encoded, encodeErr := AppendValue(layout.AppendRowTime(nil, row.Time), numbers, row.Value)
		again, err := decodeRow(numbers, encoded)
		if err = cmp.Or(encodeErr, err); err != nil || again.Value != row.Value || again.Time != row.Time {
			t.Errorf("%v came back as %v: %v", row, again, err)
		}
	})
}
