// Package producer writes records to a topic.
//
// [Producer.Send] returns once its record is committed. Concurrent calls share
// commits, so many goroutines cost few syncs. For bulk from one goroutine, use
// [Producer.Enqueue] and then [Producer.Flush]: records are committed in the
// background, in order, and a bounded buffer slows the caller to the disk's
// pace. [Producer.SendBatch] writes several records all or not at all.
//
// # How a record is written
//
//  1. The caller's goroutine encodes the message and chooses its partition, outside
//     every lock (producer.go).
//  2. The record is copied into the newest pending commit, which is all the records that
//     will go to the disk together. If the buffer is full, the caller waits (queue.go).
//  3. The producer's goroutine, the sender, gives pending commits to the store one at a
//     time. A Send that finds it idle does that itself (sender.go). The records of a large
//     commit are first written to a table, while those before it are still on their way.
//  4. The store gives the records their offsets, syncs its write-ahead log, makes the
//     records visible and wakes their readers.
//  5. Send returns the record's position, as does [Receipt.Wait] (receipt.go).
//
// A producer with an [Options.Name] also numbers its sends (numbering.go), and stores the
// latest number in the same commit as the records (sequence.go).
package producer
