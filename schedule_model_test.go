package streambed_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
)

// A scheduleModel is what a database should have, after the same calls.
type scheduleModel struct {
	*scheduleTest
	random   *rand.Rand
	waiting  map[[2]string]modelMessage // by topic and id
	appended []modelMessage
	calls    int
}

type modelMessage struct {
	topic, key string
	due        time.Time
	call       int // which is also its value
}

var modelTopics = []string{"a", "b", "c"}

func TestSchedulesAgainstAModel(t *testing.T) {
	seeds := 4
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &scheduleModel{scheduleTest: newScheduleTest(t), random: rand.New(rand.NewPCG(uint64(seed), 0))}
			m.waiting = map[[2]string]modelMessage{}
			for range 60 {
				m.step()
				m.advance(time.Duration(1 + m.random.Int64N(int64(20*time.Second))))
			}
			m.advance(time.Hour)
			expect.Equal(t, len(m.waiting), 0)
			var want []string
			for _, message := range m.appended {
				want = append(want, fmt.Sprint(message.call))
			}
			expect.Equal(t, allValues(t, m.db), want)
		})
	}
}

func (m *scheduleModel) step() {
	topic := modelTopics[m.random.IntN(len(modelTopics))]
	switch n := m.random.IntN(40); {
	case n < 2:
		expect.OK(m, m.db.Verify(m.Context()))
		m.reopen(time.Duration(m.random.IntN(100)) * time.Second)
	case n < 3:
		if err := m.db.DeleteTopic(m.Context(), topic); !errors.Is(err, streambed.ErrNotFound) {
			expect.OK(m, err)
		}
		m.forget(func(message modelMessage) bool { return message.topic == topic })
	case n < 4:
		if err := (streambed.Topic[string, string]{Name: topic}).Erase(m.Context(), m.db, "0"); !errors.Is(err, streambed.ErrNotFound) {
			expect.OK(m, err)
		}
		m.forget(func(message modelMessage) bool { return message.topic == topic && message.key == "0" })
	case n < 8:
		m.transact(2500, false) // more than the database keeps in memory
	default:
		m.transact(1+m.random.IntN(30), n < 12)
	}
}

func (m *scheduleModel) forget(matches func(modelMessage) bool) {
	maps.DeleteFunc(m.waiting, func(_ [2]string, message modelMessage) bool { return matches(message) })
	m.appended = slices.DeleteFunc(m.appended, matches)
}

func (m *scheduleModel) transact(calls int, fails bool) {
	after := maps.Clone(m.waiting)
	var failure error
	if fails {
		failure = errors.New("given up")
	}
	err := m.db.Update(m.Context(), func(tx *streambed.Tx) error {
		for range calls {
			topic := streambed.Topic[string, string]{Name: modelTopics[m.random.IntN(len(modelTopics))]}
			id := fmt.Sprint(m.random.IntN(2 * calls))
			if m.random.IntN(5) == 0 {
				delete(after, [2]string{topic.Name, id})
				expect.OK(m, topic.Unschedule(tx, id))
				continue
			}
			m.calls++
			due := m.clock.Now().Truncate(time.Second).Add(time.Duration(m.random.IntN(300)-5) * time.Second)
			message := modelMessage{topic: topic.Name, key: fmt.Sprint(m.random.IntN(3)), due: due, call: m.calls}
			after[[2]string{topic.Name, id}] = message
			expect.OK(m, topic.Schedule(tx, id, due, reminder{Key: message.key, Value: fmt.Sprint(message.call)}))
		}
		return failure
	})
	expect.Error(m, err, failure)
	if !fails {
		m.waiting = after
		m.deliver()
	}
}

func (m *scheduleModel) deliver() {
	var due []modelMessage
	for name, message := range m.waiting {
		if !message.due.After(m.clock.Now()) {
			due = append(due, message)
			delete(m.waiting, name)
		}
	}
	slices.SortFunc(due, func(a, b modelMessage) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.call, b.call)) })
	m.appended = append(m.appended, due...)
}

func (m *scheduleModel) advance(d time.Duration) {
	m.clock.Advance(d)
	m.deliver()
	want := map[string]streambed.ScheduleStats{}
	for _, message := range m.waiting {
		stats := want[message.topic]
		if stats.Waiting == 0 || message.due.Before(stats.Next) {
			stats.Next = message.due
		}
		stats.Waiting++
		want[message.topic] = stats
	}
	for _, topic := range modelTopics {
		expect.Equal(m, scheduleStats(m.T, m.db, topic), want[topic], "topic", topic)
	}
}
