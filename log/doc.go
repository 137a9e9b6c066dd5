// Package log describes a Streambed database's topics and records as bytes, and merges
// partitions into one order. Most programs meet its types under their names in package
// streambed, and need not import it.
//
// A topic has the settings of a [Config], and is split into partitions. A partition is a list
// of records that only grows at its end, and that retention shortens at its start: [Bounds]
// says where both are. A [Record] has two places. Its [Position] is its partition and its
// offset there. Its [Seq] is its place among the records of all topics, in the order in which
// they were written.
//
// Import this package to read records without decoding or copying them. The database gives a
// [Reader] for one partition, and readers of different partitions can run on different cores:
//
//	reader, err := db.NewReader("orders", log.Position{Partition: 3})
//	for {
//		record, err := reader.Peek()
//		if record == nil {
//			return err // nil at the end
//		}
//		use(record)
//		reader.Pass()
//	}
//
// A [Cursor] merges any number of readers by Seq. It is what consumers, DB.ReadAll, the console
// and the command read through, so all of them see the same order.
//
// A group of consumers stores how far it has come. A [Start] says where it begins, and
// [GroupInfo] where it stands. Package compact says when records leave a topic.
package log
