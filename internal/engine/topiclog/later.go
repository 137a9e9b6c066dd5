package topiclog

// These calls are for records that are accepted in one commit and appended in a later one.

// AdmitProgram reports why the topic takes no records from a writer other than its owner.
func (t *Topic) AdmitProgram() error { return t.visible.Load().checkWriter(Owner{}) }

// IsSettled reports whether Admit goes by the settings that the present commit is checked against. It is false
// while a change to them is not yet visible. Call it under the commit lock.
func (t *Topic) IsSettled() bool { return t.accepted == t.visible.Load() }

// AddRecordedWriter is AddWriter for a writer whose types an earlier commit has recorded. Call it
// under the commit lock.
func (a *Append) AddRecordedWriter() {
	recorded := a.topic.accepted.recordedTypes()
	a.writers = append(a.writers, writerTypes{recorded.Types, recorded, recorded.Types})
}
