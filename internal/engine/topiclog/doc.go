// Package topiclog keeps topics and their partitions in the store, as bytes. Package log has
// the types that programs see of it.
//
// Records go in through an [Append] (append.go). It packs them into compressed batches, outside
// the commit lock. Inside the commit it gives them their offsets and Seqs, and stores each
// batch as one value, under its topic, its partition and its last offset. An envelope in front
// of the batch says which commits wrote its records, and in what order (envelope.go, run.go).
//
// Every partition has its state twice (state.go). The accepted state is what the next commit
// builds on. The visible state follows it once a commit is durable, and is all that readers
// see. When it moves, the topic's watchers wake (watch.go).
//
// Records come out through a [Reader] (reader.go). It seeks to the batch that has its offset,
// and stops at an end that its caller took from the visible state. A log.Cursor merges the
// readers of several partitions (ranges.go, follow.go).
//
// A Kafka client's transaction spans many commits (transaction.go). Readers take their ends from a
// cut, which stops before the open ones (cut.go).
//
// Records leave through [Topic.Trim], [Topic.Rewrite] and [Topic.Erase], each of which is a
// series of small commits called edits (edit.go). Package cleaner decides which, and when. A
// reader that they overtake gets an error (deletions.go, lost.go).
package topiclog
