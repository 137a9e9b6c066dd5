// Package producer writes records to a topic.
//
// [Producer.Send] returns once its record is committed. Concurrent calls share
// commits, so many goroutines cost few syncs. For bulk from one goroutine, use
// [Producer.Enqueue] and then [Producer.Flush]: records are committed in the
// background, in order, and a bounded buffer slows the caller to the disk's
// pace. [Producer.SendBatch] writes several records all or not at all.
package producer
