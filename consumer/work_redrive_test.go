package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

// redriveOne leaves a stopped group whose dead letter of a1 is redriven.
func redriveOne(t *testing.T, db *streambed.DB) {
	t.Helper()
	enqueue(t, db, "a1")
	startWork(t, db, nil, failing("a1", consumer.Permanent(errDown))).stop()
	count, err := db.Redrive(t.Context(), "g")
	expect.OK(t, err)
	expect.Equal(t, count, 1)
}

func TestRetentionSparesALetterThatIsRedriven(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		redriveOne(t, db)
		expect.OK(t, db.ConfigureTopic(t.Context(), letters.Name, func(c *streambed.TopicConfig) { c.RetainFor = time.Hour }))
		time.Sleep(3 * time.Hour)
		w := startWork(t, db, serial(), failing("a1", errDown))
		time.Sleep(3 * time.Hour)
		w.stop()
		wantValues(t, db, letters, "a1")

		defer startWork(t, db, nil, nil).stop()
		time.Sleep(3 * time.Hour)
		wantValues(t, db, results, "a1")
		wantValues(t, db, letters, "")
	})
}

func TestTrimmingARedrivenLetterLetsItsKeyGoOn(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		redriveOne(t, db)
		defer startWork(t, db, serial(), failing("a1", errDown)).stop()
		enqueue(t, db, "a2")
		wantValues(t, db, results, "")
		end := streambed.Position{Partition: recordsOf(t, db, letters)[0].Partition, Offset: 1}
		expect.OK(t, db.Trim(t.Context(), letters.Name, end))
		wantValues(t, db, results, "a2")
	})
}

func TestAVerdictAfterTheTimeLimitDoesNotCount(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1")
		defer startWork(t, db, serial(), func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
			<-ctx.Done()
			return consumer.Permanent(ctx.Err())
		}).stop()
		time.Sleep(2 * time.Minute)
		wantFigures(t, db, figures{retrying: 1})
	})
}
