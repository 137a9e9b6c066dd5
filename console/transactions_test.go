package console

import (
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

func TestAnOpenTransactionIsShown(t *testing.T) {
	r := newRig(t)
	r.write("t", note{})
	r.write("other", note{})
	p, err := testdb.NewTransactor(t.Context(), r.db, "<payer>")
	expect.OK(t, err)
	expect.OK(t, p.Write(t.Context(), "t", "open"))
	r.clock.Advance(90 * time.Second)

	for _, page := range []string{"topics", "topic?name=t"} {
		r.get(page, "Readers of t wait for the Kafka transaction &lt;payer&gt;", "1m30s ago", "streambed transaction abort")
	}
	r.get("topics.json", `"ageMillis":90000,"timeoutMillis":3600000,"topics":["t"]`)
	r.get("metrics",
		"streambed_open_transactions 1\n",
		"streambed_topic_transaction_age_seconds{topic=\"t\"} 90\n",
		"streambed_topic_transaction_age_seconds{topic=\"other\"} 0\n",
		"streambed_long_transaction_age_seconds{id=\"<payer>\",topic=\"t\"} 90\n")
	unaffected := r.get("topic?name=other")
	expect.OK(t, p.End(t.Context(), true))
	if strings.Contains(unaffected+r.get("topics"), "payer") {
		t.Error("a transaction is shown that holds nobody up there")
	}
}
