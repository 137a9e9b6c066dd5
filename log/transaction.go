package log

import "time"

// A KafkaTransaction is one that a Kafka client has open. Until it ends, the program's readers of
// its topics wait, and so do clients that read only what is committed.
type KafkaTransaction struct {
	// ID is its producer's transactional id.
	ID    string
	Began time.Time
	// Age is the time since then. It is aborted when that reaches Timeout.
	Age, Timeout time.Duration
	// Topics are those that it has written to, and Groups those whose offsets it will commit, in order.
	Topics, Groups []string
	// Aborting says that it has been aborted, and that its records are being removed.
	Aborting bool
}
