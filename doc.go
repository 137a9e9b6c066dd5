// Package streambed is an embedded streaming database: Kafka's topics, partitions
// and offsets in one process and one directory, with no broker.
//
// [Open] a [DB], and describe each topic as a [Topic], a plain value that names it
// and its types. Package producer writes to a topic, package consumer follows it,
// and [Topic.Scan] reads what a partition holds now.
//
// Records, consumer offsets and table state share one write path, so a commit is
// all or nothing. Unless the database is [Buffered], nothing is acknowledged or
// shown to a reader before it is on disk.
//
// After a disk error the database refuses writes with that error, and goes on
// serving reads. Close it and open it again: it has all that it made durable.
package streambed
