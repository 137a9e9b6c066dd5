// Package transaction coordinates the transactions of Kafka's producers.
//
// A producer has a transactional id, for which Init gives it a producer id and an epoch. A later
// Init raises the epoch, which fences the earlier producer. Each id has at most one ongoing
// transaction, which spans many commits of the store:
//
//	Empty ── Add, Write ──> Ongoing ── End ────────────> Committed
//	                           └────── End, a timeout ──> Aborted
//
// Every step is an op, so it is checked against all earlier commits, is durable before it is
// acknowledged, and shares its sync with others. Package topiclog keeps the records and holds
// readers back. One commit stores that a transaction is committed, moves its groups and lets the
// readers go on. An abort stores its outcome first, and then has the log remove the records. The
// id's next transaction need not wait for that, and it goes on after a restart.
//
// Only the transactions that are open are in memory. An idle id is a key in the store.
package transaction
