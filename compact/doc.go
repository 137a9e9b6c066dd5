// Package compact has the rules for which records leave a topic, and when. It reads and removes
// nothing itself: a database's cleaner asks a [Policy], and so can a program that keeps its own
// copy of a topic, or that wants to know how long a record will stay.
//
// A record can leave in two ways:
//
//   - Retention removes a topic's oldest records, whatever their keys, once they are too old or
//     the topic is too large. See [Policy.ExpiresAt] and [Policy.ExcessBytes].
//   - Compaction removes a record once a later one has the same key, so that the topic keeps each
//     key's latest value. See [Policy.CompactableAt].
//
// A tombstone is a record without a value, and it deletes its key. Compaction first removes the
// key's values ([Policy.DeletionDueAt]). It keeps the tombstone for longer, so that readers who
// saw a value can learn of the deletion ([Policy.TombstoneExpiresAt]).
//
// The part of a partition that has been compacted is clean, and the newer records are dirty.
// Compacting rewrites the clean part too, so the cleaner waits until enough is dirty to be
// worth that ([Policy.MinDirtyRecords]).
//
// Ages count from a record's arrival, which is the time of its commit, and never from the
// timestamp that its writer gave it. The records that stay keep their offsets and their order.
//
// A policy says what may go. Compaction also waits for each [Holder], and [Stats] say how far it
// has come. To set a topic's policy, use streambed.TopicConfig. To apply it at once, call
// streambed.DB.Compact.
package compact
