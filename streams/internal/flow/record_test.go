package flow

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/streambed/streambed/log"
)

// FuzzDecoder takes its input both as the fields of a record and as stored bytes.
func FuzzDecoder(f *testing.F) {
	f.Add([]byte{}, int64(0))
	f.Add([]byte("\x00\x01\x01\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"), int64(-1))
	f.Add(AppendOrigin(AppendEntry(nil, &log.Entry{Key: []byte{}, Headers: []log.Header{{Key: "h"}}}), &Origin{Topic: "t"}), int64(1<<62))
	f.Fuzz(func(t *testing.T, data []byte, n int64) {
		roundTrip := func(entry log.Entry, origin Origin) {
			var got log.Entry
			d := Decoder{Rest: append(AppendOrigin(AppendEntry(nil, &entry), &origin), data...)}
			d.Entry(&got)
			from := d.Origin()
			if d.Err != nil || !reflect.DeepEqual(got, entry) || from != origin || !bytes.Equal(d.Rest, data) {
				t.Fatalf("%+v from %+v came back as %+v from %+v: %v", entry, origin, got, from, d.Err)
			}
		}
		roundTrip(log.Entry{Time: n, Value: append([]byte{}, data...), Headers: []log.Header{{Key: string(data)}, {Value: []byte{}}}},
			Origin{Topic: string(data), Partition: 1, Offset: n, Seq: log.Seq{Commit: uint64(n), Timeline: ^uint64(n), Index: 2}})

		var entry log.Entry
		d := Decoder{Rest: data}
		d.Entry(&entry)
		origin := d.Origin()
		if d.Err == nil {
			roundTrip(entry, origin)
		} else if len(d.Rest) > 0 || len(entry.Headers) > len(data) {
			t.Fatalf("went on after %v", d.Err)
		}
	})
}
