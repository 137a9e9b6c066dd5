package store

import (
	"bytes"
	"testing"

	"github.com/streambed/streambed/internal/ground/store/internal/rawfile"
)

func FuzzPointer(f *testing.F) {
	f.Add(append(Body{Group: 1, Ingest: 2, Index: 3}.Pointer(), "head"...))
	f.Add(bytes.Repeat([]byte{0xff}, 40))
	f.Fuzz(func(t *testing.T, stored []byte) {
		head, body := rawfile.SplitPointer(stored)
		if !body.IsZero() {
			head = append(body.Pointer(), head...)
		}
		if !bytes.Equal(head, stored) {
			t.Errorf("%x was split into the parts of %x", stored, head)
		}
	})
}
