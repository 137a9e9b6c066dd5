package console

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

const (
	// maxTransactionsShown bounds the transactions on a page, which has the oldest.
	maxTransactionsShown = 5
	// longTransaction is the age from which a transaction is more than a passing one.
	longTransaction = time.Minute
)

// A transaction also has the command that aborts it.
type transaction struct {
	jsonview.Transaction
	AbortCommand string `json:"abortCommand"`
	IsLong       bool   `json:"-"`
}

// transactionsIn returns the oldest transactions that hold up the readers of a topic, or of any if it is empty.
func transactionsIn(open []streambed.KafkaTransaction, topic string) (shown []transaction) {
	for _, t := range open {
		holdsUp := slices.Contains(t.Topics, topic) || topic == "" && len(t.Topics) > 0
		if holdsUp && len(shown) < maxTransactionsShown {
			command := render.Command("transaction abort", []string{t.ID})
			shown = append(shown, transaction{jsonview.TransactionOf(t), command, t.Age >= longTransaction})
		}
	}
	return shown
}

// collectTransactions names only the long ones. Some clients have a new id for each transaction,
// which would begin a new series at every scrape.
func collectTransactions(out chan<- prometheus.Metric, s streambed.Stats) {
	out <- metric("open_transactions", "Transactions that Kafka clients have open.", len(s.Transactions), nil)
	oldest := map[string]streambed.KafkaTransaction{}
	for _, t := range slices.Backward(s.Transactions) {
		for _, topic := range t.Topics {
			oldest[topic] = t
		}
	}
	for _, topic := range s.Topics {
		t := oldest[topic.Name]
		out <- metric("topic_transaction_age_seconds", "Age of the oldest Kafka transaction that holds up the topic's readers, or 0.",
			t.Age.Seconds(), prometheus.Labels{"topic": topic.Name})
		if t.Age >= longTransaction {
			out <- metric("long_transaction_age_seconds", "The same with the transactional id, from the age of a minute.",
				t.Age.Seconds(), prometheus.Labels{"topic": topic.Name, "id": t.ID})
		}
	}
}
