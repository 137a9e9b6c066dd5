package watermark

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

// A modelPartition has what the rules say of a partition.
type modelPartition struct {
	*Partition
	time, waitsSince int64
	stored           []Head
}

// A model applies the rules to every partition each time, beside a Group.
type model struct {
	*testing.T
	*rand.Rand
	Settings
	group                      *Group
	partitions                 []*modelPartition
	byTopic                    map[*Topic][]*modelPartition
	uptime, heard, woke, floor int64
	watermarks                 map[*Topic]int64
}

func (m *model) runsOn() bool { return m.heard != Beginning && m.uptime-m.heard >= m.RunOnAfter }

func (m *model) isActive(p *modelPartition) bool {
	return m.uptime-p.waitsSince < m.IdleAfter && !m.runsOn()
}

func (p *modelPartition) head() Head {
	if len(p.stored) == 0 {
		return Head{Never, Never}
	}
	return p.stored[0]
}

func (m *model) limit(p *modelPartition) int64 {
	if m.isActive(p) {
		return p.time
	}
	return max(p.time, p.head().Time)
}

func (m *model) addTopic() {
	var topic *Topic
	topic = m.group.NewTopic("topic", false, func(index int) Head { return m.byTopic[topic][index].head() })
	m.watermarks[topic] = Beginning
	m.grow(topic, 1+m.IntN([]int{2, 5, 40}[m.IntN(3)]))
}

func (m *model) grow(topic *Topic, partitions int) {
	topic.Grow(partitions)
	for _, p := range topic.Partitions[len(m.byTopic[topic]):] {
		added := &modelPartition{Partition: p, time: Beginning, waitsSince: m.woke}
		m.partitions = append(m.partitions, added)
		m.byTopic[topic] = append(m.byTopic[topic], added)
	}
	m.group.Rebuild(m.uptime)
	m.group.SetUptime(m.uptime)
}

func (m *model) store(p *modelPartition) {
	stamp := m.uptime - m.Int64N(30)
	head := Head{stamp, stamp}
	if m.IntN(20) == 0 {
		head = Head{Beginning, stamp + 1e6} // too far ahead
	}
	p.stored = append(p.stored, head)
	p.Changed()
}

func (m *model) read(p *modelPartition) {
	time := p.head().Time
	if time != Beginning {
		if !slices.ContainsFunc(m.partitions, m.isActive) {
			m.woke = m.uptime
			for _, each := range m.partitions {
				each.waitsSince = m.uptime
			}
		}
		p.time, p.waitsSince, m.heard = max(p.time, time), m.uptime, m.uptime
	}
	p.Changed()
	expect.Equal(m, p.Read(time), p.time < m.floor, "overtaken")
	m.check()
	p.stored = p.stored[1:]
	p.Changed()
}

// wait lets time pass, and checks that the group has announced each change that this brings.
func (m *model) wait(millis int64) {
	describe := func() (active int, runsOn bool) {
		for _, p := range m.partitions {
			if m.isActive(p) {
				active++
			}
		}
		return active, m.runsOn()
	}
	for range millis {
		next := m.group.NextChange()
		before := fmt.Sprint(describe())
		m.uptime++
		expect.Equal(m, next == m.uptime, fmt.Sprint(describe()) != before, "a change was announced")
		m.group.SetUptime(m.uptime)
	}
}

func (m *model) check() {
	largest, least := int64(Beginning), int64(Never)
	for _, p := range m.partitions {
		largest, least = max(largest, p.time), min(least, m.limit(p))
	}
	ceiling := largest
	if m.runsOn() {
		ceiling += m.uptime - m.heard
	}
	m.floor = max(m.floor, min(ceiling, least))
	moved, rose := m.group.Raise(), false
	expect.Equal(m, [2]int64{m.group.Floor, m.group.Highest()}, [2]int64{m.floor, max(m.floor, largest)}, "floor and highest")
	for _, topic := range m.group.topics {
		slowest, unread := int64(Never), int64(Never)
		for _, p := range m.byTopic[topic] {
			slowest, unread = min(slowest, p.time), min(unread, p.head().Stamp)
		}
		if watermark := max(slowest, m.floor); watermark > m.watermarks[topic] {
			m.watermarks[topic], rose = watermark, true
		}
		expect.Equal(m, topic.Watermark, m.watermarks[topic], "watermark")
		if m.IntN(3) == 0 {
			expect.Equal(m, topic.Unread(), unread, "unread")
		}
		if holder := topic.HeldBy(); holder.Time > topic.Watermark {
			m.Fatalf("a partition at %d is said to hold a watermark at %d", holder.Time, topic.Watermark)
		}
	}
	expect.Equal(m, moved, rose, "moved")
}

func (m *model) step(busy int) {
	switch p, n := m.partitions[m.IntN(min(busy, len(m.partitions)))], m.IntN(100); {
	case n < 2:
		m.grow(p.Topic, len(p.Topic.Partitions)+m.IntN(2))
	case n < 4:
		m.wait(m.Int64N(60))
	case n < 20:
		m.wait(1)
	case n < 50 || len(p.stored) == 0:
		m.store(p)
	default:
		m.read(p)
	}
	m.check()
}

func TestGroupAgainstTheRules(t *testing.T) {
	for seed := range 48 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			settings := Settings{IdleAfter: []int64{0, 3, 25, Forever}[seed%4], RunOnAfter: []int64{10, 40, Forever}[seed%3]}
			m := &model{
				T: t, Rand: rand.New(rand.NewPCG(uint64(seed), 1)), Settings: settings, group: NewGroup(settings),
				heard: Beginning, woke: Beginning, floor: Beginning,
				byTopic: map[*Topic][]*modelPartition{}, watermarks: map[*Topic]int64{},
			}
			for range 1 + m.IntN(3) {
				m.addTopic()
			}
			for range 8 {
				busy := 1 + m.IntN(len(m.partitions))
				m.Shuffle(len(m.partitions), func(i, j int) { m.partitions[i], m.partitions[j] = m.partitions[j], m.partitions[i] })
				for range 100 {
					m.step(busy)
				}
			}
		})
	}
}

func TestATopicThatIsOnlyHandedOnIsNotWaitedFor(t *testing.T) {
	for handedOn, want := range map[bool]int64{false: Beginning, true: 5} {
		g := NewGroup(Settings{IdleAfter: 10, RunOnAfter: Forever})
		none := func(int) Head { return Head{Never, Never} }
		written := g.NewTopic("written", false, none)
		g.NewTopic("own", handedOn, none)
		g.Rebuild(0)
		written.Partitions[0].Read(5)
		g.Rebuild(1)
		g.Raise()
		expect.Equal(t, g.Floor, want, "floor")
	}
}

func TestMinTreeAgainstASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for size := 1; size < 40; size++ {
		tree, values := newMinTree(size), slices.Repeat([]int64{Never}, size)
		for range 200 {
			i := random.IntN(size)
			values[i] = random.Int64N(50)
			tree.set(i, values[i])
			least := slices.Min(values)
			expect.Equal(t, [3]int64{tree.get(i), tree.least(), values[tree.indexOfLeast()]}, [3]int64{values[i], least, least})
		}
	}
}
