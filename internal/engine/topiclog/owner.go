package topiclog

import "github.com/streambed/streambed/internal/ground/errs"

// An Owner is the streams application that a topic was made for. It is zero for a
// user's own topic. The tags are part of the stored format.
type Owner struct {
	Application string `json:"application"`
	// Store is the one whose changelog the topic is. It is empty for dead letters.
	Store string `json:"store,omitempty"`
}

// Owner returns whom the topic was made for.
func (t *Topic) Owner() Owner { return t.visible.Load().Owner }

// checkWriter refuses any writer of a changelog but its store. Another's record would
// become a row when the store is rebuilt, and be deleted with the application.
func (s settings) checkWriter(writer Owner) error {
	switch owner := s.Owner; {
	case owner == writer || owner == Owner{}:
		return nil
	case owner.Store != "":
		return errs.New(errs.Invalid, "topic %s is the changelog of store %s of application %s, which alone writes it; use another name",
			s.Name, owner.Store, owner.Application)
	case writer.Store != "":
		return errs.New(errs.Invalid, "topic %s has the dead letters of application %s, so it cannot be a changelog; use another name",
			s.Name, owner.Application)
	}
	return nil
}
