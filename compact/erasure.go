package compact

import "fmt"

// An ErasureReport says what streambed.Topic.Erase did, and what it could not do. Each list
// is sorted, and names a place once.
type ErasureReport struct {
	// Records is how many records the topic itself had of the key, its scheduled messages included.
	Records int64
	// Erased are the stores and the other topics that something was removed from.
	Erased []Place
	// Stale are the places that no longer agree with their input, as when their application was
	// not running to retract the row. A count by country still counts it. streams.Reset mends them.
	Stale []Place
	// Unreached are the places that may keep something of the records: under other keys, or under
	// a key that they share with another topic's records.
	Unreached []Place
	// Pending says that a function of an application made the call. Then only Records is
	// filled in, and the rest of the work is done once that function's round has ended.
	Pending bool
}

// A Place is a topic, or a store of an application. With neither, it is the application as a whole.
type Place struct {
	// Application is empty for a topic.
	Application, Store string
	Topic              string
	// Removed is how many records, or entries of a store, were removed.
	Removed int64
	// Reason says why the place is stale or was not reached.
	Reason string
}

// String names the place, as in "store totals of application shop".
func (p Place) String() string {
	switch {
	case p.Topic != "":
		return "topic " + p.Topic
	case p.Store != "":
		return fmt.Sprintf("store %s of application %s", p.Store, p.Application)
	}
	return "application " + p.Application
}
