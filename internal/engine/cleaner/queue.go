package cleaner

import "container/heap"

// A dueQueue has the topics that a job must look at again, with the time for each.
// The zero value is empty.
type dueQueue struct {
	heap    dueHeap
	byTopic map[*topic]*dueTopic
}

type dueTopic struct {
	topic *topic
	due   millis
	index int // in the heap
}

// set replaces a topic's time. If that is never, it removes the topic.
func (q *dueQueue) set(t *topic, due millis) {
	if old := q.byTopic[t]; old != nil {
		heap.Remove(&q.heap, old.index)
		delete(q.byTopic, t)
	}
	if due == never {
		return
	}
	if q.byTopic == nil {
		q.byTopic = map[*topic]*dueTopic{}
	}
	q.byTopic[t] = &dueTopic{topic: t, due: due}
	heap.Push(&q.heap, q.byTopic[t])
}

// next returns the earliest time, or never.
func (q *dueQueue) next() millis {
	if len(q.heap) == 0 {
		return never
	}
	return q.heap[0].due
}

// takeDue removes the topics whose time has come by now, and returns them.
func (q *dueQueue) takeDue(now millis) (due []*topic) {
	for len(q.heap) > 0 && q.heap[0].due <= now {
		t := q.heap[0].topic
		q.set(t, never)
		due = append(due, t)
	}
	return due
}

// dueHeap is a heap.Interface, with the earliest first.
type dueHeap []*dueTopic

func (h *dueHeap) Len() int           { return len(*h) }
func (h *dueHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *dueHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index = i
	s[j].index = j
}

func (h *dueHeap) Push(x any) {
	added := x.(*dueTopic)
	added.index = len(*h)
	*h = append(*h, added)
}

func (h *dueHeap) Pop() any {
	s := *h
	last := s[len(s)-1]
	s[len(s)-1] = nil
	*h = s[:len(s)-1]
	return last
}
