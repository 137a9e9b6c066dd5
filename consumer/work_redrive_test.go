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

func wantRedriven(t *testing.T, db *streambed.DB, want int64) {
	t.Helper()
	count, err := db.Redrive(t.Context(), "g")
	expect.OK(t, err)
	expect.Equal(t, count, want, "the letters that are redriven")
}

// redriveSome leaves a stopped group with four redriven letters: a1 is retrying, a2 waits
// behind it, b1 is handled, and c1 has not been taken.
func redriveSome(t *testing.T, db *streambed.DB) {
	t.Helper()
	enqueue(t, db, "a1")
	dying := true
	w := startWork(t, db, serial(), func(_ context.Context, _ *streambed.Tx, r textRecord) error {
		switch {
		case dying || r.Value == "c1":
			return consumer.Permanent(errDown)
		case r.Value == "a1":
			return errDown
		}
		return nil
	})
	enqueue(t, db, "a2")
	enqueue(t, db, "b1")
	dying = false
	wantRedriven(t, db, 3)
	enqueue(t, db, "c1")
	w.stop()
	wantRedriven(t, db, 1)
	wantFigures(t, db, figures{waiting: 2, retrying: 1})
}

func TestLettersThatWereNotHandledAreDeadAgainAfterAResetOrADeletion(t *testing.T) {
	for _, deletes := range []bool{false, true} {
		bubble(t, func(t *testing.T, db *streambed.DB) {
			redriveSome(t, db)
			if deletes {
				expect.OK(t, db.DeleteGroup(t.Context(), "g"))
			}
			expect.OK(t, db.ResetGroup(t.Context(), "g", "events", streambed.Latest()))
			w := startWork(t, db, serial(), func(ctx context.Context, _ *streambed.Tx, _ textRecord) error {
				expect.Equal(t, consumer.Attempt(ctx), 1)
				return nil
			})
			defer w.stop()
			wantFigures(t, db, figures{dead: 3})
			w.wantCalls("")
			expect.OK(t, db.Verify(t.Context()))
			wantRedriven(t, db, 3)
			wantValues(t, db, results, "b1 a1 c1 a2")
			wantFigures(t, db, figures{})
		})
	}
}

func TestResettingAGroupInItsLettersSaysWhichAreDead(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		redriveSome(t, db)
		expect.OK(t, db.ResetGroup(t.Context(), "g", letters.Name, streambed.AtOffset(3)))
		wantFigures(t, db, figures{dead: 1})
		expect.Error(t, db.ResetGroup(t.Context(), "g", results.Name, streambed.Earliest()), streambed.ErrInvalid, "events")
		expect.Equal(t, describe(t, db).Lag(), 0, "the lag")
	})
}

func TestAGroupHoldsItsLettersOnlyWhileTheyAreRedriven(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		redriveSome(t, db)
		expect.OK(t, db.ConfigureTopic(t.Context(), letters.Name, func(c *streambed.TopicConfig) { c.RetainFor = time.Hour }))
		stats, err := db.Stats()
		expect.OK(t, err)
		expect.Equal(t, len(stats.Holders), 1)
		h := stats.Holders[0]
		expect.Equal(t, []any{h.Topic, h.Name, h.Kind, h.Offsets}, []any{letters.Name, "g", "work group", int64(4)})

		expect.OK(t, db.DeleteGroup(t.Context(), "g"))
		stats, err = db.Stats()
		expect.OK(t, err)
		expect.Equal(t, len(stats.Holders), 0)
		time.Sleep(3 * time.Hour)
		wantValues(t, db, letters, "")
		defer startWork(t, db, nil, nil).stop()
		wantFigures(t, db, figures{})
		wantRedriven(t, db, 0)
	})
}

func TestARedrivenLetterStaysBehindARetryingRecord(t *testing.T) {
	bubble(t, func(t *testing.T, db *streambed.DB) {
		enqueue(t, db, "a1")
		startWork(t, db, nil, failing("a1", consumer.Permanent(errDown))).stop()
		enqueue(t, db, "a2 a3")
		w := startWork(t, db, serial(), failing("a2", errDown))
		wantRedriven(t, db, 1)
		enqueue(t, db, "b1")
		expect.OK(t, events(0).Erase(t.Context(), db, "b")) // which has the queues built again
		w.wantCalls("a2 b1")
		w.stop()

		w = startWork(t, db, serial(), nil)
		defer w.stop()
		w.wantCalls("")
		time.Sleep(time.Hour)
		w.wantCalls("a2 a1 a3")
		wantFigures(t, db, figures{})
	})
}
