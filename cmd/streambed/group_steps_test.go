package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

func TestDescribingAnApplicationSaysWhatItsResultsWaitFor(t *testing.T) {
	t.Parallel()
	p := startProgram(t, t.TempDir(), &streambed.Options{Clock: streambedtest.NewClock(mayDay.Add(time.Hour))})
	expect.OK(t, p.db.CreateTopic(t.Context(), "orders", streambed.TopicConfig{Partitions: 2}))
	order := func(to, minute int) textMessage {
		return textMessage{Key: "k", To: partition.At(to), Time: mayDay.Add(time.Duration(minute) * time.Minute)}
	}
	testdb.Write(t, p.db, textTopic("orders"), order(0, 20), order(1, 3), order(0, 1))
	topology := streams.New("shop")
	streams.Window(streams.From(topology, textTopic("orders")).GroupByKey(), streams.Tumbling(5*time.Minute, 0)).Count("visits").Final()
	app, err := streams.Start(t.Context(), p.db, topology, nil)
	expect.OK(t, err)
	expect.OK(t, app.CatchUp(t.Context()))

	const progress = `TOPIC   PARTITION  COMMITTED  END  LAG
orders  0          2          2    0
orders  1          1          1    0
`
	expect.Equal(t, p.start("group describe shop", nil).expectEnd(exitOK, ""), progress+`
STEP  NAME          IN  OUT  DROPPED  LATE  OVERTAKEN  FAILED  WATERMARK             HELD BY
0     from orders   3   3    0        0     0          0       2024-05-01T00:03:00Z  orders/1
1     count visits  3   2    0        1     0          0       2024-05-01T00:03:00Z  orders/1
2     final         0   0    0        0     0          0       2024-05-01T00:03:00Z  orders/1

Step 2, final, waits at the watermark 2024-05-01T00:03:00Z. It is held back by orders/1.
`+watermarkAdvice+"\n")

	var view groupView
	text := p.start("group describe shop --json", nil).expectEnd(exitOK, "")
	expect.OK(t, json.NewDecoder(strings.NewReader(text)).Decode(&view))
	expect.Equal(t, *view.Steps[2].Counters, app.Stats().Steps[2], "the figures in JSON")

	expect.OK(t, app.Close())
	expect.Equal(t, p.start("group describe shop", nil).expectEnd(exitOK, "shop is not running"), progress)
}
