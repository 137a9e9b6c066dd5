package batch

import "github.com/streambed/streambed/log"

// Recode builds in dst[:0] a batch of those records of b that are at or after an offset,
// compressed with c. As after Kafka's compaction, the header keeps its offsets and times.
// dst must not overlap b.
func (r *Reader) Recode(dst []byte, b Batch, from int64, c Compression) (Batch, error) {
	if err := r.Reset(b); err != nil {
		return nil, err
	}
	start, count := 0, b.Count()
	if from > b.BaseOffset() {
		for record := new(log.Entry); r.Next(record) && record.Offset < from; count-- {
			start = r.at
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	out, c := withRecords(dst, r.buf[start:], c)
	copy(out, b[:HeaderSize])
	out.putAttributes(b.attributes()&^compressionMask | uint16(c))
	out.putInt32(atCount, int32(count))
	out.setLengthAndCRC()
	return out, nil
}
