// Package topiclog keeps topics and their partitions, as bytes.
//
// It is the layer under package streambed, which is the one to import: a
// streambed.Topic[[]byte, []byte] reads and writes any topic's raw bytes. A Log
// is made from the engine's own store, so programs cannot open one. What is exported
// here is for the engine, and may change.
//
// A record goes in through an [Append], which packs records into compressed
// batches on the caller's goroutine, and gives them their offsets inside a
// commit. Each batch is one stored value, keyed by its topic, its partition and
// its last offset. When the commit is durable the partition's visible end moves
// and the topic's watchers wake. A [Reader] then seeks to the first batch whose
// last offset is at or after its own, and stops at an end that its caller took
// from [Topic.Bounds].
//
// Records leave through [Topic.Trim], [Topic.Rewrite] and [Topic.Erase], in small
// commits beside the writers'. Package compact decides which, and when.
package topiclog
