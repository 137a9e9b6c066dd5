package compact

import "time"

// Stats describe the retention and compaction of one topic. streambed.DB.Stats returns them.
type Stats struct {
	// DirtyOffsets is how many offsets compaction has yet to cover. It is zero on a
	// topic without Compact.
	DirtyOffsets int64
	// RemovedRecords and RemovedBytes count what was cleaned, trimmed or erased. The
	// bytes are as stored.
	RemovedRecords, RemovedBytes int64
	// LastRun is when any of that last happened, or zero.
	LastRun time.Time
	// Err is why background work on the topic is failing, or nil. It is retried.
	Err error
}

// A Holder is an application, a push or a work group that reads a topic which is cleaned. Compaction removes
// nothing that it has yet to read, even while it is stopped. Retention waits only for a work group.
type Holder struct {
	// Name is the name of its consumer group. An application's group has the application's name.
	Name string
	// Kind is "application", "push" or "work group".
	Kind    string
	Topic   string
	Running bool
	// Offsets is how many offsets it has yet to read, and Bytes is about their size as stored.
	Offsets, Bytes int64
	// Since is when the oldest of those records arrived, or zero if there is none.
	Since time.Time
	// Release says how to remove a holder that is gone for good.
	Release string
}
