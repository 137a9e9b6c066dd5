// Package store is an ordered key-value space with atomic, durable commits. It is the
// database's one write path, and the only part that uses Pebble.
//
// The layers above keep two copies of whatever they hold in memory. Accepted state belongs
// to the commit lock: only an Op's Check and Apply touch it. Visible state belongs to the
// publish lock: only an Op's Publish writes it, once the commit is durable, and readers
// take RLock.
//
// Pebble appends each commit to a write-ahead log (WAL), and keeps it in memory in a
// memtable. A flush writes a full memtable to sorted files, the tables, and compactions
// merge those. The manifest is the file that lists the tables.
//
// To read this package, begin with commit.go and read.go. Most of the rest is there for a
// disk that fails (fs.go, file.go) or fills (full.go, reserve.go, shrink.go), and to get
// deleted data off the disk (reclaim.go, recycle.go). Package datadir checks the directory
// before Pebble opens it, and package damaged reads one that fails those checks.
package store
