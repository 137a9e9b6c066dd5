// Package schedule keeps messages until they are due, and then appends them to their topics.
//
// A message is stored under its topic and its id. A second key has it in the topic's queue, which is
// sorted by position: by due time, and then in the order in which messages were scheduled (stored.go).
// Only the front of each queue is in memory (queue.go).
//
// A transaction changes the queues through one op (changes.go). One commit appends some messages that
// are due and removes them from their queues (delivery.go). It chooses them under the commit lock, so
// a message is either appended or replaced, never both, and a crash cannot repeat it.
//
// A message that its topic no longer accepts moves to a second queue, of blocked messages. It moves
// back when the topic's settings allow it again (blocked.go).
//
// A single timer is set for the earliest due time, and none if nothing is scheduled (timer.go).
package schedule
