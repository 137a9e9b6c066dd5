package jsonview

import "github.com/streambed/streambed"

// A Transaction is one that a Kafka client has open.
type Transaction struct {
	ID            string   `json:"id"`
	BeganMillis   int64    `json:"beganMillis"`
	AgeMillis     int64    `json:"ageMillis"`
	TimeoutMillis int64    `json:"timeoutMillis"`
	Topics        []string `json:"topics,omitempty"`
	Groups        []string `json:"groups,omitempty"`
	Aborting      bool     `json:"aborting"`
}

// TransactionOf converts a transaction.
func TransactionOf(t streambed.KafkaTransaction) Transaction {
	return Transaction{
		ID: t.ID, BeganMillis: t.Began.UnixMilli(), AgeMillis: t.Age.Milliseconds(), TimeoutMillis: t.Timeout.Milliseconds(),
		Topics: t.Topics, Groups: t.Groups, Aborting: t.Aborting,
	}
}
