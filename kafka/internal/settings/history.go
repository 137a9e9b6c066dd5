package settings

import "github.com/twmb/franz-go/pkg/kmsg"

// More tagged fields of our own, which a mirror sets and Kafka ignores.
const (
	// HistoryTag is set on a partition in Fetch. In the request it has the text of the Seq that
	// the copy has come to. In the response it has that of the Seq that the copy comes to with
	// the response's records, or HistoryLost.
	HistoryTag = DeletionsTag + 1
	// NoApplicationsTag, on a ListGroups request, leaves out the groups of applications.
	NoApplicationsTag = DeletionsTag + 2
)

// HistoryLost says that the Seq in the request is not in the source's history.
const HistoryLost = "lost"

// Field returns the tagged field with this number, and whether there is one.
func Field(tags *kmsg.Tags, number uint32) (field []byte, found bool) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == number {
			field = value
			found = true
		}
	})
	return field, found
}
