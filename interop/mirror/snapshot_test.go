//go:build linux

package mirror

import (
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
)

// TestABrokerThatIsRestored has compaction remove each record by which the restore would show.
func TestABrokerThatIsRestored(t *testing.T) {
	if !*long {
		t.Skip("it starts a broker twice; run it with -long")
	}
	ctx := deadline(t)
	broker := jvm.StartBroker(t, newRelay(t).Addr().String())
	at := time.Now().Add(-time.Hour)
	produce := func(keys ...string) {
		producer := connect(t, broker.Addr, kgo.DefaultProduceTopic("rewound"), kgo.DisableIdempotentWrite())
		defer producer.Close()
		for _, key := range keys {
			at = at.Add(time.Second) // which starts a new segment
			expect.OK(t, producer.ProduceSync(ctx, &kgo.Record{Key: []byte(key), Value: []byte{}, Timestamp: at}).FirstErr())
		}
	}
	_, err := kadm.NewClient(connect(t, broker.Addr)).CreateTopic(ctx, 1, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0"),
	}, "rewound")
	expect.OK(t, err)
	pull := "mirror pull --once --from " + broker.Addr
	early := t.TempDir()
	late := t.TempDir()
	snapshot := t.TempDir()
	produce("a")
	run(t, early, pull)
	expect.OK(t, os.CopyFS(snapshot, os.DirFS(broker.Dir)))
	produce("b", "c")
	run(t, late, pull)

	broker.Kill()
	expect.OK(t, os.RemoveAll(broker.Dir))
	expect.OK(t, os.Rename(snapshot, broker.Dir))
	broker.Restart(t)
	produce("skipped", "c", "c", "end")
	child.Until(t, "Kafka has compacted", func() bool { return served(t, broker.Addr, "rewound", kgo.ReadCommitted()).count() == 4 })
	refused(t, late, pull, "has lost records before offset 3")
	run(t, early, pull)
	compare(t, stored(t, early, "rewound"), served(t, broker.Addr, "rewound", kgo.ReadCommitted()), identical)
}
