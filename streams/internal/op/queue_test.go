package op

import (
	"reflect"
	"testing"

	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streams/internal/flow"
)

func FuzzQueued(f *testing.F) {
	for _, r := range []queued{
		{kind: flow.Removed, mark: flow.NoMark},
		{mark: 5, entry: log.Entry{Time: -1, Key: []byte{}, Value: []byte("v"), Headers: []log.Header{{Key: "h"}}}, origin: flow.Origin{Topic: "t"}},
	} {
		stored := r.append(nil)
		if got, err := decodeQueued(stored); err != nil || !reflect.DeepEqual(got, r) {
			f.Fatalf("%+v came back as %+v: %v", r, got, err)
		}
		f.Add(stored)
		f.Add(stored[:len(stored)-1])
		f.Add(append([]byte{0x80, 4}, stored[1:]...)) // a kind of 256
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		r, err := decodeQueued(stored)
		if err != nil {
			return
		}
		if again, err := decodeQueued(r.append(nil)); err != nil || r.kind > flow.Removed || !reflect.DeepEqual(again, r) {
			t.Fatalf("accepted %+v, which came back as %+v: %v", r, again, err)
		}
		if _, err := decodeQueued(append(stored[:len(stored):len(stored)], 0)); err == nil {
			t.Fatal("accepted a byte after the end")
		}
	})
}
