// Package work runs a handler over a topic's records, in parallel across keys and in order
// within a key, and keeps track of which records are done.
//
// # What is stored
//
// In each partition a work group has a position, and an entry for each record before that
// position that is not yet acknowledged (entry.go). The entry has the record's failed attempts,
// and when the next is due. The handler's commit deletes it. The group's committed offset
// follows the oldest entry, which is what holds the cleaner back. The entries of a long
// queue are mere bits until their turn is near.
//
// # One record's way
//
//  1. The dispatcher reads it, in the one order, and writes its entry (intake.go, partition.go).
//  2. The record joins the queue of its key (queue.go). The front of a queue is in memory, and
//     the rest is spilled to the store. A queue that waits for a retry is there as a whole (spill.go).
//  3. When it is the first of its queue, the dispatcher hands it to the pool (dispatcher.go).
//  4. A goroutine of the pool runs the handler, and commits the outcome (attempt.go).
//  5. If it has no attempts left, it becomes a dead letter. Those that are redriven are
//     read as a second input (letters.go, redrive.go).
//
// The queues are only an index of the entries. A worker builds them when it starts, and again
// when records were erased or trimmed. They go by a hash whose seed is never stored, so the
// files have nothing that tells of a key.
package work
