// Package streambed is an embedded streaming database: Kafka's topics, partitions
// and offsets in one process and one directory, with no broker.
//
// # Databases and topics
//
// [Open] a [DB] on a directory, or use [OpenMemory]. Closing it closes every
// producer, consumer and application that is attached to it.
//
//	db, err := streambed.Open("data", nil)
//	defer db.Close()
//
// A [Topic] is a plain value that names a topic and the types of its keys and
// values. Its first writer creates it. Package codec says how types are stored.
//
//	var Orders = streambed.Topic[string, Order]{Name: "orders", Config: streambed.TopicConfig{Partitions: 8}}
//
// # Writing and reading
//
// Package producer appends a [Message] to one of the topic's partitions, by
// default the one that its key hashes to. There it gets the next offset, and
// becomes a [Record] with a [Position]. Its [Seq] is its place among the records of
// all topics, in the order in which they were written.
//
//	p, err := producer.New(db, Orders, nil)
//	position, err := p.Send(ctx, "ada", order) // returns once it is on disk
//
// Reading removes nothing. [Topic.Scan] yields what one partition holds now:
//
//	for record, err := range Orders.Scan(ctx, db, position) { ... }
//
// [DB.ReadAll] and [DB.Follow] yield whole topics in order, from a Seq on. Package consumer
// does so for a group, and remembers how far that has come. Package streams turns topics into tables that can be queried,
// and into other topics. Package streambedtest opens a database for a test.
//
// # As an event store
//
// On a topic with IndexKeys, [Topic.History] yields one key's records. [DB.Update]
// writes to any topics at once, and with [Topic.Expect] only if a key is still at
// the [Version] that was read. With [Topic.Schedule] it has a message appended later.
//
// # Commits and errors
//
// Records, consumer offsets and table state share one write path, so a commit is
// all or nothing. Unless the database is [Buffered], nothing is acknowledged or
// shown to a reader before it is on disk. A write that returns its context's
// error wrote nothing. Match other errors, such as [ErrInvalid], with [errors.Is].
//
// After a disk error the database refuses writes with that error, and goes on
// serving reads. Close it and open it again: it has all that it made durable.
package streambed
