package schedule

import (
	"bytes"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/log"
)

func FuzzMessage(f *testing.F) {
	headers := []log.Header{{Key: "nil"}, {Key: "empty", Value: []byte{}}}
	f.Add((&Message{Partition: AnyPartition}).encodeBody())
	f.Add((&Message{Entry: log.Entry{Time: -5, Key: []byte{}, Value: []byte("v"), Headers: headers}, Partition: 3, HasTime: true}).encodeBody())
	f.Add([]byte{0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, body []byte) {
		key := messageKey(7, "id")
		_, _, _ = decodeMessage(key, body)
		m, ok := decodeBody(body)
		if !ok {
			return
		}
		at := position{due: instant{-1, 5}, commit: 2, index: 3}
		body = m.encodeBody()
		value := append(encodeHeader(key, at, body), body...)
		gotAt, got, ok := decodeMessage(key, value)
		expect.Equal(t, []any{gotAt, got, ok}, []any{at, m, true})
		_, _, ok = decodeMessage(messageKey(7, "other"), value)
		expect.Equal(t, ok, false, "under another id")
	})
}

func FuzzPositionsSortAsTheirBytesDo(f *testing.F) {
	f.Add(beginning.appendTo(nil), end.appendTo(nil))
	f.Add(position{due: instant{-1, 5}, commit: 9}.appendTo(nil), position{due: instant{1, 0}, index: 1}.appendTo(nil))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		p, okA := decodePosition(a)
		q, okB := decodePosition(b)
		if okA && okB {
			expect.Equal(t, p.appendTo(nil), a)
			expect.Equal(t, p.compare(q), bytes.Compare(a, b))
		}
	})
}

func FuzzCounts(f *testing.F) {
	f.Add(counts{waiting: 1 << 40, blocked: 2}.encode())
	f.Fuzz(func(t *testing.T, value []byte) {
		if c, ok := decodeCounts(value); ok {
			again, _ := decodeCounts(c.encode())
			expect.Equal(t, again, c)
		}
	})
}
