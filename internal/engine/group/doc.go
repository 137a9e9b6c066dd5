// Package group keeps consumer groups: their committed offsets, and who is using them.
// It deals in offsets only, and leaves reading records to its callers.
//
// # Offsets
//
// [Groups] has every group's offsets in memory, and changes them only through store ops.
// So an offset can be committed together with records or state. See offsets.go.
//
// # Members
//
// A consumer joins a group as a [Member], and subscribes to topics. A rebalance shares
// their partitions among the members, and gives each a [Lease] on those that it gets. A
// member commits a [Checkpoint] under a lease, and the commit is refused if a later
// rebalance has revoked that lease. A rebalance is itself a commit, so it waits for nobody.
//
//	member.go      joining, subscribing and leaving
//	initial.go     where a group begins in a topic that is new to it
//	assign.go      which member gets which partition
//	rebalance.go   the commit that revokes and grants leases
//	lease.go       committing under a lease
//	eviction.go    removing a member that has stopped polling
//
// An application, a mirror or the Kafka listener uses a group alone, and has no members
// in it. It takes a [Reservation], which keeps members out.
//
// # Compaction
//
// A group can be protected from compaction in two ways. A [Holding] makes it a holder,
// and compaction then never passes its offsets (holder.go). Any other group is told when
// it would miss a tombstone. For that it stores a topiclog.Baseline with each offset
// (baseline.go), and how far records have been handed out (delivery.go).
package group
