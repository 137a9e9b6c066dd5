// Package exactlyonce tests that Kafka Streams, Flink, and read-process-write loops in
// franz-go and confluent-kafka process each record once, while they and `streambed serve`
// are killed and frozen.
//
// A trial feeds numbered records to an application for as long as it applies faults to it.
// Each record must then have led to exactly one record in each output topic, in order.
// Three readers must agree on that: a read_committed client that ran all along, one that
// starts afterwards, and a program that opens the directory.
//
// The short form runs by default. The flag -long adds Flink and more faults, and repeats
// the faults -rounds times. The flag -seed chooses their order and their moments.
package exactlyonce
