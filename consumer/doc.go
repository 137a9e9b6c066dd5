// Package consumer reads topics, alone or in a group that shares their partitions
// and remembers how far it has come.
//
// [Consumer.Poll] returns the next records in the order in which they were written,
// across all the consumer's topics and partitions. If there are none it sleeps until
// a commit brings some.
//
// # Groups
//
// Consumers with the same [Options.Group] share the partitions, and resume from the
// group's committed offsets. A rebalance follows at once when one joins, is closed or
// stops polling, and when partitions are added. It moves as few partitions as it can
// and waits for nobody, so a former owner may still be working on records. The new
// owner reads those again, and the former's commit is refused with [ErrNotOwner].
//
// # Commits
//
// By default a consumer commits what earlier polls returned, never the records of the
// latest, so after a crash or a Close a record may come again but is not lost. Call
// [Consumer.Commit] to cover the latest poll too. [Options.AtMostOnce] commits before
// delivery instead, and [Consumer.CommitIn] commits together with what the records
// led to, which is exactly once: the records of a transaction that fails come again.
//
// # Work queues
//
// [Work] calls a function for each record, in parallel across keys and in order within a key.
// It retries those that fail, and commits what the function writes with the record's
// acknowledgement. It needs no Consumer.
//
// # How a record is read
//
//  1. A commit becomes durable, and the log wakes the consumers of its topics. A Poll
//     that was waiting goes on (poll.go).
//  2. The poll finds out which partitions it has now, and makes a reader for each new
//     one (assignment.go, reader.go). It calls the hooks if they changed (hooks.go).
//  3. It takes a cut, which is the ends of those partitions as of one commit. A log.Cursor
//     merges the readers' records up to there by Seq. The codecs decode each record into
//     memory that the caller owns, or that [Consumer.PollInto] lends (order.go).
//  4. The records are in hand until the next poll begins. They then count as handled,
//     and an automatic commit stores the offsets after them (handled.go).
//
// A program can also commit by itself (commit.go), and move its readers (position.go).
// Records whose transaction failed are returned again (failure.go, doubt.go).
package consumer
