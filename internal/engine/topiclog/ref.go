package topiclog

import "unsafe"

// A Ref leads from a record that a program holds back to its topic, whose types Topic.Decode
// must check. It is not a *Topic, because reflect.DeepEqual on two records would then walk
// two live databases. Through a Ref it sees nothing.
type Ref struct{ _ byte }

// Ref returns the topic's.
func (t *Topic) Ref() *Ref { return &t.ref }

// Topic undoes Topic.Ref, as a Ref is only ever the first field of a Topic.
func (r *Ref) Topic() *Topic { return (*Topic)(unsafe.Pointer(r)) }
