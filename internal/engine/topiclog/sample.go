package topiclog

import (
	"slices"

	"github.com/streambed/streambed/log"
)

// The bounds on what Newest reads.
const (
	newestPartitions = 32
	newestRecords    = 256
	newestBytes      = 4 << 20
)

// Newest returns copies of a bounded number of the topic's newest records, newest first.
// It leaves out what cannot be read, which is for a reader to report.
func (t *Topic) Newest() (records []log.Record) {
	filled := t.nonEmptyPartitions(newestPartitions)
	for _, partition := range filled {
		records = append(records, t.newestIn(partition, newestRecords/len(filled), newestBytes/len(filled))...)
	}
	slices.SortFunc(records, func(a, b log.Record) int { return b.Seq.Compare(a.Seq) })
	return records
}

// nonEmptyPartitions returns the first partitions that have records, up to count of them.
func (t *Topic) nonEmptyPartitions(count int) (partitions []int) {
	for partition, bounds := range t.log.AllBounds(t)[0] {
		if bounds.Bytes > 0 && len(partitions) < count {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

// A sampleSize bounds a sample that is taken in evenly spaced places.
type sampleSize struct{ places, records, bytes int }

var (
	usualSample = sampleSize{places: 32, records: 256, bytes: 4 << 20}
	wideSample  = sampleSize{places: 256, records: 1 << 15, bytes: 32 << 20}
)

// sample returns copies of the newest records and of some from all over the topic,
// newest first. A record may be there more than once.
func (t *Topic) sample(sizes ...sampleSize) []log.Record {
	records := t.Newest()
	for _, s := range sizes {
		records = append(records, t.sampleEvenly(s)...)
	}
	slices.SortFunc(records, func(a, b log.Record) int { return b.Seq.Compare(a.Seq) })
	return records
}

// sampleEvenly returns a few neighbouring records from each of some places. The first in a partition begins with its oldest.
func (t *Topic) sampleEvenly(s sampleSize) (records []log.Record) {
	filled := t.nonEmptyPartitions(s.places)
	size := 0
	for _, partition := range filled {
		bounds, stable, err := t.StableBounds(partition)
		if err != nil {
			continue
		}
		bounds.End = stable
		places := int64(s.places / len(filled))
		stride := (bounds.End - bounds.Start + places - 1) / places
		for from := bounds.Start; from < bounds.End && size < s.bytes; from += stride {
			for _, r := range t.copies(partition, from, min(from+stride, bounds.End), s.records/s.places, s.bytes/s.places) {
				records = append(records, r)
				size += r.Size()
			}
		}
	}
	return records
}

// newestIn returns up to count records of a partition, newest first. It stops with the
// one that takes them to maxBytes.
func (t *Topic) newestIn(partition, count, maxBytes int) (records []log.Record) {
	last, err := t.LastOffset(partition)
	bounds, stable, boundsErr := t.StableBounds(partition)
	if err != nil || boundsErr != nil || last < 0 {
		return nil
	}
	// The steps back double, so that few large records are read and many small ones.
	size, end := 0, min(last+1, stable)
	for step := 1; end > bounds.Start && len(records) < count && size < maxBytes && step <= count; step *= 2 {
		from := max(end-int64(min(step, count-len(records))), bounds.Start)
		older := t.copies(partition, from, end, count, maxBytes-size)
		for _, r := range slices.Backward(older) {
			records = append(records, r)
			size += r.Size()
		}
		end = from
	}
	return records
}

// copies returns the records from one offset up to another, and stops at count or maxBytes.
func (t *Topic) copies(partition int, from, end int64, count, maxBytes int) (records []log.Record) {
	reader, err := t.NewReader(partition, from)
	if err != nil {
		return nil
	}
	defer reader.MoveTo(end) // returns its buffer
	for maxBytes > 0 && len(records) < count {
		r, _ := reader.Next(end)
		if r == nil {
			break
		}
		records = append(records, r.Clone())
		maxBytes -= r.Size()
	}
	return records
}
