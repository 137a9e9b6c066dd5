package topiclog

import "iter"

// SetEnds moves the End of each reader to its partition's, all as of one commit. Unlike Cut,
// it costs nothing for the partitions that are not read. It ranges over readers under the
// publish lock.
func (l *Log) SetEnds(readers iter.Seq[*RangeReader]) {
	l.store.RLock()
	defer l.store.RUnlock()
	for r := range readers {
		r.End = r.part.visible.End
	}
}
