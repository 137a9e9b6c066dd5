package transaction

// These bound what a Connection remembers. To forget costs a client one more try.
const (
	maxProducers = 64
	maxRefused   = 256
)

// A Connection tells a request that is late from one that is meant.
//
// A client from before KIP-890 keeps its epoch from one transaction to the next. A request that it
// has given up on, and that arrives after all, then looks like one of the next transaction, and
// could commit half of it (KAFKA-17754). But a client that gives up on a request also gives up its
// connection, and requests on one connection keep their order. So a request is not late if its
// connection was opened during the transaction, or has added to it and is known to follow the last abort.
// Any other that could do harm is refused with ErrSendAgain. A client that is still there sends it
// again, which proves the connection.
//
// Its state is under the commit lock.
type Connection struct {
	opened    uint64 // the newest commit at its greeting, or zero
	producers map[int64]*evidence
}

// evidence is what a connection has shown about one producer's requests.
type evidence struct {
	// after is a commit that all requests from now on are known to follow.
	after uint64
	// refused has the requests that were not known to follow the commit doubted.
	doubted uint64
	refused map[subject]*attempt
}

// A subject is what two tries of one request have in common.
type subject struct {
	entry    entry
	sequence int32
}

// An attempt is one try of a request.
type attempt struct {
	connection *Connection
	producer   Producer
	subject    subject
}

// NewConnection returns the Connection for a client whose first request has just come. A client that
// greets waits for the answer before it sends more. Any other may have sent it all long ago.
func (c *Coordinator) NewConnection(greets bool) *Connection {
	if !greets {
		return &Connection{}
	}
	return &Connection{opened: c.store.Visible()}
}

func (c *Connection) newAttempt(p Producer, s subject) *attempt { return &attempt{c, p, s} }

func (c *Connection) evidence(p Producer) *evidence {
	if c.producers[p.ID] == nil {
		if c.producers == nil || len(c.producers) == maxProducers {
			c.producers = map[int64]*evidence{}
		}
		c.producers[p.ID] = &evidence{}
	}
	return c.producers[p.ID]
}

// reached notes that a producer's further requests on the connection follow a commit.
func (c *Connection) reached(p Producer, commit uint64) { *c.evidence(p) = evidence{after: commit} }

// follows reports whether a producer's requests on the connection are known to follow a commit.
func (c *Connection) follows(p Producer, commit uint64) bool {
	return commit <= c.opened || commit <= c.evidence(p).after
}

// sentAfter reports whether the request is known to follow a commit. If not, the caller must refuse it.
func (a *attempt) sentAfter(commit uint64) bool {
	if a.connection.follows(a.producer, commit) {
		return true
	}
	e := a.connection.evidence(a.producer)
	if commit > e.doubted {
		e.doubted = commit
		e.refused = map[subject]*attempt{}
	}
	// On a full disk one attempt is checked twice, which proves nothing.
	if earlier := e.refused[a.subject]; earlier != nil && earlier != a {
		a.connection.reached(a.producer, e.doubted)
		return true
	}
	if len(e.refused) < maxRefused {
		e.refused[a.subject] = a
	}
	return false
}
