package transaction

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/wake"
)

const (
	// maxOpenBytes bounds the memory of all open transactions. Beside their strings, a transaction
	// and each of its entries take about the other two.
	maxOpenBytes     = 64 << 20
	transactionBytes = 512
	entryBytes       = 128
)

// The refusals for which Kafka's protocol has a code.
var (
	ErrFenced          = errors.New("the producer was fenced by a newer one, by its transaction's timeout or by an operator")
	ErrUnknownProducer = errors.New("the transactional id does not belong to this producer; start the producer again")
	ErrState           = errors.New("the producer has no open transaction that this request fits")
	ErrTimeout         = errors.New("a transaction's timeout must be between a millisecond and 6 hours")
	ErrFull            = errors.New("the open transactions have too many partitions and offsets; end some, or make them smaller")
	// ErrSendAgain is explained at Connection.
	ErrSendAgain = errors.New("the request may be left over from an earlier transaction; send it again")
)

// A Coordinator has the transactions of one database. It is safe for concurrent use.
type Coordinator struct {
	store   *store.Store
	log     *topiclog.Log
	groups  *group.Groups
	tracker *clock.Tracker
	logger  *slog.Logger

	ctx     context.Context // ends with Stop
	cancel  context.CancelFunc
	running sync.WaitGroup
	wake    wake.Signal // has the goroutine see what is due

	// These are under the commit lock.
	ongoing    map[string]*transaction // by id
	bytes      int                     // what they take, up to about maxOpenBytes
	expiryFrom []byte                  // the key at which the search for idle ids goes on

	// Ops take mu under the commit and publish locks, so never take those under it.
	mu struct {
		sync.Mutex
		// open has each transaction by its number, until its end is visible and its records are settled.
		open map[uint64]*transaction
		// unstable counts, by group, the transactions and requests that may yet move each offset.
		unstable map[string]map[entry]int
		wakeAt   int64 // when the goroutine next looks at open
	}
}

// A transaction is one that is ongoing, or whose records are yet to be removed.
type transaction struct {
	id     string
	status status // as of its beginning; it never changes

	// These are under the commit lock while it is ongoing, and do not change afterwards.
	partitions map[entry]struct{}
	offsets    map[entry]pendingOffset
	bytes      int

	// These are under Coordinator.mu.
	groups  map[string]struct{} // of its offsets
	aborted bool                // durably
	busy    bool                // a goroutine is aborting it
	retryAt int64               // when to try that again after a failure
}

func newTransaction(id string, s status) *transaction {
	return &transaction{id: id, status: s, partitions: map[entry]struct{}{}, offsets: map[entry]pendingOffset{}, groups: map[string]struct{}{}}
}

func (t *transaction) number() uint64 { return t.status.Began.Commit }

// Open loads the open transactions. None times out before Start.
func Open(s *store.Store, l *topiclog.Log, groups *group.Groups, tracker *clock.Tracker, logger *slog.Logger) (*Coordinator, error) {
	c := &Coordinator{store: s, log: l, groups: groups, tracker: tracker, logger: logger, wake: wake.New(), ongoing: map[string]*transaction{}}
	c.mu.open = map[uint64]*transaction{}
	c.mu.unstable = map[string]map[entry]int{}
	stored, err := loadOpen(s, openPrefix())
	if err != nil {
		return nil, err
	}
	for _, t := range stored {
		c.mu.open[t.number()] = t
		if t.aborted {
			continue
		}
		c.ongoing[t.id] = t
		c.grow(t, transactionBytes+len(t.id)+entryBytes*len(t.partitions))
		for e, offset := range t.offsets {
			c.grow(t, offsetBytes(e, offset))
			c.holdOffset(t, e)
		}
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// A Request names who asks for a step of a transaction.
type Request struct {
	ID       string
	Producer Producer
	// Version2 says that the client follows KIP-890. Its writes and offsets add themselves to its
	// transaction, and each End raises its epoch.
	Version2   bool
	Connection *Connection
}

// status returns an id's accepted status. The caller has the commit lock.
func (c *Coordinator) status(id string) (_ status, found bool, _ error) {
	if t := c.ongoing[id]; t != nil {
		return t.status, true, nil
	}
	return loadStatus(c.store, id)
}

// admit is status for a request that only the id's present producer may make.
func (c *Coordinator) admit(r Request) (status, error) {
	s, found, err := c.status(r.ID)
	switch {
	case err != nil:
		return s, err
	case !found:
		return s, ErrUnknownProducer
	}
	return s, s.admit(r.Producer)
}

// checkRoom returns an error unless an id's transaction can begin, if need be, and grow by bytes.
func (c *Coordinator) checkRoom(id string, bytes int) error {
	if c.ongoing[id] == nil {
		bytes += transactionBytes + len(id)
	}
	if bytes > 0 && c.bytes+bytes > maxOpenBytes {
		return ErrFull
	}
	return nil
}

func (c *Coordinator) grow(t *transaction, bytes int) {
	t.bytes += bytes
	c.bytes += bytes
}

// begin returns an id's ongoing transaction, which it begins if there is none. It is part of an Apply.
func (c *Coordinator) begin(w *store.Writer, id string, s status) *transaction {
	if t := c.ongoing[id]; t != nil {
		return t
	}
	s.State = Ongoing
	s.Began = momentOf(w)
	s.Previous = NoProducer
	s.save(w, id)
	t := newTransaction(id, s)
	w.Set(openKey(t.number()), []byte(id))
	c.ongoing[id] = t
	c.grow(t, transactionBytes+len(id))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.open[t.number()] = t
	if w.Time+int64(s.TimeoutMillis) < c.mu.wakeAt {
		c.wake.Notify()
	}
	return t
}

func errNoTransaction(id string) error {
	return errs.New(errs.NotFound, "no Kafka producer has an open transaction with the id %.300q; Stats lists those that are open", id)
}
