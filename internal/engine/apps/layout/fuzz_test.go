package layout

import (
	"bytes"
	"testing"
)

// FuzzKey takes its input both as two keys and as stored bytes.
func FuzzKey(f *testing.F) {
	f.Add([]byte{}, []byte{0})
	f.Add([]byte("a\x00\xff\x00\x01rest"), []byte("a\x00"))
	f.Add([]byte("a\x00\x02\x00\x01"), []byte("\x80\x00\x00\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		key, rest, err := CutKey(append(AppendKey(nil, a), b...))
		if err != nil || !bytes.Equal(key, a) || !bytes.Equal(rest, b) {
			t.Errorf("came back as %q and %q: %v", key, rest, err)
		}
		if bytes.Compare(AppendKey(nil, a), AppendKey(nil, b)) != bytes.Compare(a, b) {
			t.Error("the keys changed their order")
		}
		key, rest, err = CutKey(a)
		if err == nil && !bytes.Equal(append(AppendKey(nil, key), rest...), a) {
			t.Errorf("accepted as %q, which is stored otherwise", key)
		}
		var n int64
		rest, err = CutInts(b, &n)
		if (err == nil) != (len(b) >= 8) || err == nil && !bytes.Equal(append(AppendInt(nil, n), rest...), b) {
			t.Errorf("read the number %d: %v", n, err)
		}
		for _, order := range []Order{asEncoded, signed, float} {
			encoded, _ := order.Undo(a)
			again, _ := order.Append(nil, encoded)
			if !bytes.Equal(again, a) {
				t.Errorf("order %d gave %q", order, again)
			}
		}
	})
}

// FuzzHeld takes its input both as the value of an update and as stored bytes.
func FuzzHeld(f *testing.F) {
	f.Add([]byte{}, int64(0))
	f.Add([]byte{Present}, int64(-1))
	f.Add([]byte{Present | marked, 1}, int64(1))
	f.Add(AppendHeld(nil, 7, false), int64(1<<62))
	f.Fuzz(func(t *testing.T, data []byte, n int64) {
		for _, hasValue := range []bool{false, true} {
			mark, value, err := CutHeld(append(AppendHeld(nil, n, hasValue), data...), ^n)
			if err != nil || mark != n || (value != nil) != hasValue || hasValue && !bytes.Equal(value, data) {
				t.Errorf("came back as %q with the mark %d: %v", value, mark, err)
			}
		}
		mark, value, err := CutHeld(data, n)
		if err == nil && (!bytes.HasSuffix(data[1:], value) || data[0]&marked == 0 && mark != n) {
			t.Errorf("accepted as %q with the mark %d", value, mark)
		}
	})
}
