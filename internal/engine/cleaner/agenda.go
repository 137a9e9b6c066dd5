package cleaner

import "container/heap"

// An agenda has the topics that a job must look at again, with the time for each.
// The zero value is empty.
type agenda struct {
	queue   appointments
	byTopic map[*topic]*appointment
}

type appointment struct {
	topic *topic
	due   instant
	index int // in the queue
}

// set replaces a topic's time. never takes the topic off the agenda.
func (a *agenda) set(t *topic, due instant) {
	if old := a.byTopic[t]; old != nil {
		heap.Remove(&a.queue, old.index)
		delete(a.byTopic, t)
	}
	if due == never {
		return
	}
	if a.byTopic == nil {
		a.byTopic = map[*topic]*appointment{}
	}
	a.byTopic[t] = &appointment{topic: t, due: due}
	heap.Push(&a.queue, a.byTopic[t])
}

// next returns the earliest time, or never.
func (a *agenda) next() instant {
	if len(a.queue) == 0 {
		return never
	}
	return a.queue[0].due
}

// takeDue removes the topics whose time has come by now, and returns them.
func (a *agenda) takeDue(now instant) (due []*topic) {
	for len(a.queue) > 0 && a.queue[0].due <= now {
		t := a.queue[0].topic
		a.set(t, never)
		due = append(due, t)
	}
	return due
}

// appointments is a heap.Interface, with the earliest first.
type appointments []*appointment

func (q *appointments) Len() int           { return len(*q) }
func (q *appointments) Less(i, j int) bool { return (*q)[i].due < (*q)[j].due }

func (q *appointments) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (q *appointments) Push(x any) {
	added := x.(*appointment)
	added.index = len(*q)
	*q = append(*q, added)
}

func (q *appointments) Pop() any {
	s := *q
	last := s[len(s)-1]
	s[len(s)-1] = nil
	*q = s[:len(s)-1]
	return last
}
