// Package kafka connects a database to the world of Apache Kafka. The core never
// imports it.
//
// [Serve] makes a database a one-node Kafka cluster, for clients in any language and
// for Kafka's own tools. They share its topics, offsets and groups with the program
// that embeds it. Package kafkatest does the same for a test.
//
//	listener, err := net.Listen("tcp", "127.0.0.1:9092")
//	...
//	err = kafka.Serve(ctx, db, listener, &kafka.Options{AutoCreateTopics: true})
//
// [Pull] keeps a copy of the topics of a Kafka cluster, or of another Streambed.
// [Push] moves topics to a Kafka cluster.
package kafka
