package log

import (
	"bytes"
	"cmp"
	"slices"
)

// The bounds on what Newest reads.
const (
	newestPartitions = 32
	newestRecords    = 256
	newestBytes      = 4 << 20
)

// Newest returns copies of a bounded number of the topic's newest records, newest first.
// It leaves out what cannot be read, which is for a reader to report.
func (t *Topic) Newest() (records []Record) {
	var filled []int
	for partition, bounds := range t.log.Cut(t)[0] {
		if bounds.Bytes > 0 && len(filled) < newestPartitions {
			filled = append(filled, partition)
		}
	}
	for _, partition := range filled {
		records = append(records, t.newestIn(partition, newestRecords/len(filled), newestBytes/len(filled))...)
	}
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(b.Commit, a.Commit) })
	return records
}

// newestIn returns up to count records of a partition, newest first. It stops with the
// one that takes them to maxBytes.
func (t *Topic) newestIn(partition, count, maxBytes int) (records []Record) {
	last, err := t.LastOffset(partition)
	bounds, boundsErr := t.Bounds(partition)
	if err != nil || boundsErr != nil || last < 0 {
		return nil
	}
	// The steps back double, so that few large records are read and many small ones.
	size, end := 0, last+1
	for step := 1; end > bounds.Start && len(records) < count && size < maxBytes && step <= count; step *= 2 {
		from := max(end-int64(min(step, count-len(records))), bounds.Start)
		older := t.copies(partition, from, end, maxBytes-size)
		for _, r := range slices.Backward(older) {
			records, size = append(records, r), size+r.Size()
		}
		end = from
	}
	return records
}

// copies returns the records from one offset up to another, or the first maxBytes of them.
func (t *Topic) copies(partition int, from, end int64, maxBytes int) (records []Record) {
	reader, err := t.NewReader(partition, from)
	if err != nil {
		return nil
	}
	defer reader.MoveTo(end) // returns its buffer
	for maxBytes > 0 {
		r, _ := reader.Next(end)
		if r == nil {
			break
		}
		clone := *r
		clone.Key, clone.Value, clone.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
		for _, h := range r.Headers {
			clone.Headers = append(clone.Headers, Header{Key: h.Key, Value: bytes.Clone(h.Value)})
		}
		records, maxBytes = append(records, clone), maxBytes-r.Size()
	}
	return records
}
