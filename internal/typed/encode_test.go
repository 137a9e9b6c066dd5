package typed

import (
	"bytes"
	"runtime"
	"testing"
)

func TestFieldsAreHeldOnce(t *testing.T) {
	const count, size = 64, 1 << 20
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	data := []byte{}
	var fields [count][]byte
	for i := range fields {
		var err error
		if data, fields[i], err = appendField(data, bytesCodec, bytes.Repeat([]byte{byte(i)}, size)); err != nil {
			t.Fatal(err)
		}
	}
	if held := heap() - before; held > count*size*3/2 {
		t.Errorf("%d MiB of fields hold %d MiB", count, held>>20)
	}
	for i, field := range fields {
		if len(field) != size || bytes.Count(field, []byte{byte(i)}) != size {
			t.Errorf("field %d was overwritten", i)
		}
	}
}
