//go:build linux

package clients

import (
	"context"
	"slices"
	"sync"
	"testing"
)

// pythonWith is confluent-kafka with more settings for its consumer.
type pythonWith struct {
	python
	settings []string
}

func (p pythonWith) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	return p.run(ctx, from, fromStart, "", deliver, "consume", append(slices.Clip(p.settings), "group.id="+group)...)
}

func TestTheConsumerProtocol(t *testing.T) {
	with := func(settings ...string) client { return client{driver: pythonWith{settings: settings}} }
	consumer := with("group.protocol=consumer")
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"uniform":           func(t *testing.T) { rebalances(t, consumer) },
		"range":             func(t *testing.T) { rebalances(t, with("group.protocol=consumer", "group.remote.assignor=range")) },
		"resume":            func(t *testing.T) { resumes(t, consumer) },
		"beside librdkafka": func(t *testing.T) { changesProtocol(t, with(), consumer) },
		"beside sarama":     func(t *testing.T) { changesProtocol(t, client{driver: saramaGo{}}, consumer) },
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// changesProtocol has a member of the consumer protocol come to a classic group, and go again.
func changesProtocol(t *testing.T, classic, consumer client) {
	b := newBroker(t)
	b.startGroup()
	first := b.join(classic)
	first.expect(b.write(round(0)))

	second := b.join(consumer)
	oldest := b.awaitShares(2, 2)
	written := b.write(round(1))
	isKept := func(r record) bool { return slices.Contains(oldest, r.partition) }
	second.expect(slices.DeleteFunc(slices.Clone(written), isKept))
	first.expect(slices.DeleteFunc(written, func(r record) bool { return !isKept(r) }))

	second.leave()
	b.awaitShares(4)
	first.expect(b.write(round(2)))
	first.leave()
	b.wantCommitted(3)
}
