package schedule

import (
	"context"
	"errors"
	"hash/maphash"

	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// Verify decodes every message in a snapshot, and checks the queues and the counts against them. It
// returns at most one error for each topic that is damaged, apart from what kept it from finishing.
func (s *Scheduler) Verify(ctx context.Context, snapshot store.Source) (damage []error, _ error) {
	ids, err := storedTopics(snapshot)
	if err != nil {
		return nil, err
	}
	names := map[uint64]string{}
	for _, t := range s.log.Topics() {
		names[t.ID()] = t.Name()
	}
	for _, id := range ids {
		problem, err := verifyTopic(ctx, snapshot, id)
		switch {
		case errors.Is(err, errs.Corrupt):
			damage = append(damage, err)
		case err != nil:
			return damage, err
		case problem != "" && names[id] != "": // a topic without a name has been deleted since
			damage = append(damage, errs.New(errs.Corrupt, "topic %s: %s; %s", names[id], problem, store.WayOut))
		}
	}
	return damage, nil
}

func verifyTopic(ctx context.Context, src store.Source, topic uint64) (problem string, _ error) {
	var stored, counted counts
	// The queues and the messages come in different orders, so sums of hashes compare them.
	var inQueues, inMessages uint64
	seed := maphash.MakeSeed()
	intact := true
	prefix := keyspace.Schedules.Topic(topic)
	err := store.Walk(ctx, src, prefix, store.After(prefix), func(key, value []byte) error {
		_, which, rest, ok := splitKey(key)
		var at position
		switch {
		case !ok:
		case which == partCounts:
			stored, ok = decodeCounts(value)
		case which == partMessages:
			at, _, ok = decodeMessage(key, value)
			inMessages += maphash.Comparable(seed, entry{at, string(rest)})
		case which == partWaiting, which == partBlocked:
			at, ok = decodePosition(rest)
			inQueues += maphash.Comparable(seed, entry{at, string(value)})
			counted.add(which)
		default:
			ok = false
		}
		intact = intact && ok
		return nil
	})
	switch {
	case !intact:
		problem = "a scheduled message is damaged"
	case inQueues != inMessages:
		problem = "its scheduled messages do not match their order by due time"
	case stored != counted:
		problem = "its scheduled messages do not match their count"
	}
	return problem, err
}

func (c *counts) add(which part) {
	if which == partBlocked {
		c.blocked++
	} else {
		c.waiting++
	}
}
