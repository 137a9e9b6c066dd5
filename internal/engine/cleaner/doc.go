// Package cleaner decides which records leave a topic, and when: retention by age
// and by size, compaction by key, and the repacking of small batches.
//
// Programs use it through package streambed: TopicConfig sets the policy, and
// DB.Compact, DB.Trim and Topic.Erase act on demand. A [Cleaner] is made from the
// engine's own parts, so they cannot start one. What is exported here is for the
// engine, and may change.
//
// Three jobs run in the background, each on its own goroutine so that a long
// compaction does not hold retention up. One trims, one rewrites, and one gives
// the disk space back. Each looks at a topic when that has been written, works out
// when it next has work there, and sleeps until then. An idle topic costs nothing.
//
// A partition of a compacted topic is a clean part, in which no key occurs twice,
// followed by a dirty part. A pass reads the dirty part into a table of each key's
// latest offset, as far as the table has room. It then rewrites the partition up
// to there, oldest first, without the records that the table shows to be
// superseded. That order is what makes a crash harmless: by the time a tombstone
// goes, so has every earlier record of its key.
//
// Compaction stops at the first record that a holder, which is an application or a
// push, has yet to read. And since a key may have been written to several partitions,
// a tombstone expires only after it has been applied to all of them.
package cleaner
