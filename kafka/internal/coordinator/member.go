package coordinator

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A member is under the coordinator's lock.
type member struct {
	id       string
	instance *string // of a static member
	joinParams
	assignment []byte

	// Set while a request waits, during which the session does not expire.
	joining chan<- kmsg.JoinGroupResponse
	syncing chan<- kmsg.SyncGroupResponse

	timer   *time.Timer
	expires time.Time
	removed bool
}

// joinParams are what a member last joined with.
type joinParams struct {
	client             Client
	session, rebalance time.Duration
	protocols          []protocol // by preference
	size               int        // about how much memory they take
}

type protocol struct {
	name     string
	metadata []byte
}

func (m *member) index(name string) int {
	return slices.IndexFunc(m.protocols, func(p protocol) bool { return p.name == name })
}

func (m *member) supports(name string) bool { return m.index(name) >= 0 }

func (m *member) metadata(name string) []byte { return m.protocols[m.index(name)].metadata }

func (m *member) renewSession() {
	m.expires = time.Now().Add(m.session)
	m.timer.Reset(m.session)
}

func (m *member) answerJoin(resp kmsg.JoinGroupResponse) {
	if m.joining != nil {
		m.joining <- resp
		m.joining = nil
		m.renewSession()
	}
}

func (m *member) answerSync(resp kmsg.SyncGroupResponse) {
	if m.syncing != nil {
		m.syncing <- resp
		m.syncing = nil
		m.renewSession()
	}
}

func (m *member) refuseJoin(why *kerr.Error) { m.answerJoin(notJoined(m.id, why)) }

func (m *member) refuseSync(why *kerr.Error) {
	m.answerSync(kmsg.SyncGroupResponse{ErrorCode: why.Code})
}
