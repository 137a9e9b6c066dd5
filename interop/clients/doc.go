// Package clients tests the Kafka listener with franz-go, sarama, kafka-go, kcat, KafkaJS, and
// Python's confluent-kafka, kafka-python and aiokafka. Each has a small driver, and all run the
// same scenarios. The scenarios defaults, rebalance and resume change no setting. The others
// change a few, and a comment says why.
package clients
