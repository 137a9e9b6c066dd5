// Package consumer reads topics, alone or in a group that shares their partitions
// and remembers how far it has come.
//
// [Consumer.Poll] returns the next records, in order within each partition. If
// there are none it sleeps until a commit brings some.
//
// # Groups
//
// Consumers with the same [Options.Group] share the partitions, and resume from the
// group's committed offsets. A rebalance follows at once when one joins, is closed or
// stops polling, and when partitions are added. It moves as few partitions as it can
// and waits for nobody, so a former owner may still have records in hand. The new
// owner reads those again, and the former's commit is refused with [ErrNotOwner].
//
// # Commits
//
// By default a consumer commits what earlier polls returned, never the records in
// hand, so after a crash or a Close a record may come again but is not lost. Call
// [Consumer.Commit] to cover the latest poll too. [Options.AtMostOnce] commits before
// delivery instead, and [Consumer.CommitIn] commits together with what the records
// led to, which is exactly once: the records of a transaction that fails come again.
package consumer
