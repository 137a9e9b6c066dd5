// Package cleaner removes records from topics: by retention, by compaction, and on demand. It also
// merges small batches, which it calls repacking, and gives disk space back. Package compact has
// the rules for what may go and when. This package finds those records and removes them.
//
// Three jobs run in the background, each on its own goroutine, so that a long compaction does
// not hold retention up. One trims (retention.go), one compacts and repacks (schedule.go and
// compaction.go), and one reclaims space (reclaim.go). A job looks at a topic when that has been
// written to, works out when it next has work there, and sleeps until then (job.go). So an idle
// topic costs nothing.
//
// A partition of a compacted topic has a clean part, in which no key occurs twice, and then
// a dirty part. A pass reads the dirty part into a key table, which holds each key's latest
// offset, until the table is full. It then rewrites the partition up to there, oldest first, and
// leaves out the records that a later one supersedes. That order makes a crash harmless: by the
// time a tombstone goes, every earlier record of its key has gone.
//
// Compaction stops at the first record that a holder has yet to read (holders.go). A key may have
// been written to several partitions, so a tombstone expires only after the values that it
// deletes have gone from all of them (misplaced.go).
package cleaner
