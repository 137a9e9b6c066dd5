package log

import "time"

// WorkStats describe a work group, which is a group that consumer.Work has run. Each of its records
// that is not done is waiting, running, retrying or dead.
type WorkStats struct {
	// Topic names the topic that it works on.
	Topic string
	// DeadLetters names the topic of its dead letters, which is made with the first.
	DeadLetters string
	// Active says that a call of Work has the group now.
	Active bool
	// Waiting counts the records that have yet to be tried. Like a group's lag, it includes
	// the gaps that compaction or erasure has left in what the group has yet to read.
	Waiting int64
	// Running counts the records whose handlers run now.
	Running int64
	// Retrying counts the records that have failed, and wait for another attempt.
	Retrying int64
	// Dead counts the dead letters that have not been redriven.
	Dead int64
	// OldestAge is the time since the oldest record arrived that is waiting, running or
	// retrying, or zero if there is none.
	OldestAge time.Duration
}
