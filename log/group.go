package log

// GroupInfo describes a consumer group.
type GroupInfo struct {
	Name string
	// Held says that a running application or worker has sole use of the group.
	Held bool
	// Members names the consumers that share the group, oldest first.
	Members []string
	// Partitions has every partition of the topics that the group reads, by topic
	// and number.
	Partitions []GroupPartition
	// Work is nil unless it is a work group. The offsets of one are those of its oldest
	// unacknowledged records, so its lag also counts the later ones that are done.
	Work *WorkStats
}

// A GroupPartition is how far a group has come in one partition.
type GroupPartition struct {
	Topic     string
	Partition int
	// Member names the partition's owner, and is empty if it has none.
	Member string
	// Committed is the next offset that the group reads, or -1 if it has committed
	// none. End is the offset that the next record gets.
	Committed, End int64
	// Lag counts the offsets from the first record that is not committed to End. It
	// is zero exactly when there is no such record.
	Lag int64
	// Lost counts the offsets from Committed on that retention or a trim has removed.
	// Lag leaves them out. It is zero if the group has committed no offset.
	Lost int64
}

// Lag returns the sum of the partitions' lags.
func (g GroupInfo) Lag() (lag int64) {
	for _, p := range g.Partitions {
		lag += p.Lag
	}
	return lag
}
