package console

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

// obey does as a record's value says.
func obey(ctx context.Context, _ *streambed.Tx, r streambed.Record[string, string]) error {
	switch r.Value {
	case "hang":
		<-ctx.Done()
		return ctx.Err()
	case "retry":
		return consumer.RetryAt(epoch.Add(time.Hour), errors.New("busy"))
	}
	return consumer.Permanent(errors.New("no such address"))
}

func TestAWorkGroupIsShownWithItsFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.create("t", streambed.TopicConfig{RetainFor: 24 * time.Hour})
		r.write("t", note{Key: "a", Value: "hang"}, note{Key: "b", Value: "retry"}, note{Key: "c", Value: "retry"})
		r.write("t", note{Key: "a"}, note{Key: "a"}, note{Key: "b"}, note{Key: "b"}, note{Key: "d"}, note{Key: "d"}, note{Key: "e"})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		result := make(chan error, 1)
		go func() {
			result <- consumer.Work(ctx, r.db, streambed.Topic[string, string]{Name: "t"}, "mailer", obey, nil)
		}()
		synctest.Wait()
		r.clock.Advance(30 * time.Second)

		const figures = `"work":{"topic":"t","deadLetters":"mailer-dead-letters","active":true,` +
			`"waiting":4,"running":1,"retrying":2,"dead":3,"oldestAgeMillis":30000}`
		r.get("groups.json", figures)
		r.get("group.json?name=mailer", figures)
		r.get("groups", ">work group<", "2 retrying", "3 dead")
		r.get("group?name=mailer", ">30s", "gave up on 3 records", "records?topic=mailer-dead-letters", "streambed group redrive mailer")
		const labels = `{group="mailer",topic="t"} `
		r.get("metrics", "streambed_work_active"+labels+"1\n", "streambed_work_waiting_records"+labels+"4\n",
			"streambed_work_running_records"+labels+"1\n", "streambed_work_retrying_records"+labels+"2\n",
			"streambed_work_dead_records"+labels+"3\n", "streambed_work_oldest_age_seconds"+labels+"30\n")

		stop()
		expect.Error(t, <-result, context.Canceled)
		r.get("topic?name=t", "Cleaning of t waits for the work group")
		count, err := admin.New(r.db).Redrive(t.Context(), "mailer")
		expect.OK(t, err)
		expect.Equal(t, count, 3)
		r.get("group.json?name=mailer", `"active":false,"waiting":8,"running":0,"retrying":2,"dead":0`)
		if strings.Contains(r.get("group?name=mailer", "stopped work group", "No worker is running"), "redrive") {
			t.Error("the page still offers to drive dead letters again")
		}
	})
}
