// Package clients tests the Kafka listener with franz-go, sarama, kafka-go, kcat and
// Python's confluent-kafka. Each has a small driver, and all run the same scenarios. A
// driver keeps its client's default settings, except where a comment says why it cannot.
package clients
