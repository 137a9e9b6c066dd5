package coordinator_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka/internal/coordinator/consumergroup"
)

var seeds = flag.Int("seeds", 40, "how many runs of the consumer protocol to simulate")

type partitions = []consumergroup.Partition

// A world is a group, its topics, and clients that are slow, crash and miss responses.
type world struct {
	t *testing.T
	*rand.Rand
	now     time.Time
	group   *consumergroup.Group
	topics  []consumergroup.Topic
	clients []*client
	made    int // ids so far

	// tenures counts how often each partition has been taken up.
	tenures map[consumergroup.Partition]int
	commits []lateCommit
	passed  int // how many of those were accepted with an earlier epoch
}

type client struct {
	consumergroup.Heartbeat // all that it would send
	classic                 bool
	assigned                partitions // what it was last told; Owned follows in its own time
	mayHaveMissed           bool
	reported                partitions
}

// A lateCommit was made by a partition's reader, and may arrive at any time after.
type lateCommit struct {
	member    string
	epoch     int32
	partition consumergroup.Partition
	tenure    int
}

func TestSimulation(t *testing.T) {
	passed := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{t: t, Rand: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Unix(0, 0), tenures: map[consumergroup.Partition]int{}}
			w.group = consumergroup.New(0, session)
			for range 600 {
				w.step()
				w.checkSafety()
			}
			w.calmDown()
			w.checkOutcome()
			passed += w.passed
		})
	}
	if passed == 0 {
		t.Error("no commit with an earlier epoch was accepted")
	}
}

func (w *world) step() {
	switch n := w.IntN(100); {
	case n < 4 && len(w.clients) < 7 || len(w.clients) == 0:
		w.addClient()
	case n < 6:
		w.stopClient()
	case n < 8:
		w.subscribe(w.anyClient())
	case n < 12:
		w.changeTopics()
	case n < 20:
		w.pass(time.Duration(w.IntN(1500)) * time.Millisecond)
	case n < 25:
		w.rebalanceClassic()
	case n < 55:
		w.catchUp(w.anyClient())
	default:
		w.beat(w.anyClient(), w.IntN(6) == 0)
	}
}

func (w *world) anyClient() *client { return w.clients[w.IntN(len(w.clients))] }

func (w *world) addClient() {
	w.made++
	c := &client{classic: w.IntN(5) == 0}
	c.Member = fmt.Sprint("member-", w.made)
	c.RebalanceTimeout = session / 2
	c.Assignor = []string{"", consumergroup.Uniform, consumergroup.Range}[w.IntN(3)]
	if !c.classic && w.IntN(3) == 0 {
		c.Instance = new(fmt.Sprint("instance-", w.IntN(2)))
	}
	w.subscribe(c)
	w.clients = append(w.clients, c)
}

func (w *world) subscribe(c *client) {
	c.Names = slices.DeleteFunc([]string{"a1", "a2", "b"}, func(string) bool { return w.IntN(4) == 0 })
	var err error
	c.Pattern, err = consumergroup.ParsePattern([]string{"", "", "a|a."}[w.IntN(3)])
	expect.OK(w.t, err)
	c.mayHaveMissed = true // which has it send everything
}

// stopClient has one leave, or crash.
func (w *world) stopClient() {
	c := w.anyClient()
	w.clients = slices.DeleteFunc(w.clients, func(other *client) bool { return other == c })
	if c.classic {
		_ = w.group.Remove(c.Member, nil)
	} else if epoch := -w.Int32N(3); epoch != 0 {
		_, _ = w.group.Heartbeat(w.now, w.snapshot(), consumergroup.Heartbeat{Member: c.Member, Epoch: epoch})
	}
}

func (w *world) changeTopics() {
	name := []string{"a1", "a2", "b"}[w.IntN(3)]
	switch i := slices.IndexFunc(w.topics, func(t consumergroup.Topic) bool { return t.Name == name }); {
	case i < 0:
		w.made++
		id := consumergroup.TopicID{byte(w.made), byte(w.made >> 8)}
		w.topics = append(w.topics, consumergroup.Topic{ID: id, Name: name, Partitions: 1 + w.Int32N(6)})
	case w.IntN(4) == 0:
		w.topics = slices.Delete(w.topics, i, i+1)
	default:
		w.topics[i].Partitions++
	}
}

func (w *world) snapshot() *consumergroup.Topics {
	return consumergroup.NewTopics(slices.Clone(w.topics))
}

// pass calls Expire only when it is due, as the coordinator does.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	if !w.now.Before(w.group.Due()) {
		w.group.Expire(w.now)
	}
}

// catchUp has a client stop and start reading as it was told, and commit.
func (w *world) catchUp(c *client) {
	for _, p := range c.assigned {
		if !w.isMember(c) {
			break
		}
		if !slices.Contains(c.Owned, p) {
			w.tenures[p]++
		}
		if !c.classic && w.IntN(8) == 0 {
			w.commits = append(w.commits, lateCommit{c.Member, c.Epoch, p, w.tenures[p]})
		}
	}
	c.Owned = c.assigned
}

func (w *world) isMember(c *client) bool {
	return slices.ContainsFunc(w.group.Members(), func(m *consumergroup.Member) bool { return m.ID == c.Member })
}

func (w *world) beat(c *client, loseResponse bool) {
	if c.classic {
		return
	}
	// As clients do, it counts what it is about to read as owned.
	owned := append(partitions{}, slices.Concat(c.Owned, c.assigned)...)
	h := consumergroup.Heartbeat{Member: c.Member, Epoch: c.Epoch}
	if c.mayHaveMissed || c.Epoch == consumergroup.Join {
		h = c.Heartbeat
		h.Owned = owned
	} else if !slices.Equal(owned, c.reported) {
		h.Owned = owned
	}
	wasMember := w.isMember(c)
	reply, refusal := w.group.Heartbeat(w.now, w.snapshot(), h)
	c.reported = owned
	c.mayHaveMissed = loseResponse
	switch {
	case refusal != nil && wasMember:
		w.t.Fatalf("%s kept to the protocol, and got %v", c.Member, refusal)
	case loseResponse:
	case refusal != nil:
		c.Epoch = consumergroup.Join
		c.Owned = nil
		c.assigned = nil
	default:
		c.Epoch = reply.Epoch
		if reply.Assigned != nil {
			c.assigned = reply.Assigned
		}
	}
}

func (w *world) rebalanceClassic() {
	classic := slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return !c.classic })
	var joined []consumergroup.Heartbeat
	for _, c := range classic {
		w.catchUp(c)
		joined = append(joined, c.Heartbeat)
	}
	for i, assigned := range w.group.Rebalance(w.now, w.snapshot(), joined) {
		classic[i].assigned = assigned
	}
}

// checkSafety checks that no two members read one partition, and that no commit is accepted once
// somebody has taken its partition up since.
func (w *world) checkSafety() {
	readers := map[consumergroup.Partition]*client{}
	for _, c := range w.clients {
		if !w.isMember(c) {
			continue
		}
		for _, p := range slices.Concat(c.Owned, c.assigned) {
			if other := readers[p]; other != nil && other != c {
				w.t.Fatalf("%s and %s both read %v", c.Member, other.Member, p)
			}
			readers[p] = c
		}
	}
	w.commits = w.commits[max(0, len(w.commits)-30):]
	for _, late := range w.commits {
		refusal := w.group.CheckCommit(late.member, nil, late.epoch, partitions{late.partition})
		reader := readers[late.partition]
		current := w.tenures[late.partition] == late.tenure
		switch {
		case refusal == nil && !current:
			w.t.Fatalf("%+v was accepted in tenure %d", late, w.tenures[late.partition])
		case refusal != nil && current && reader != nil && reader.Member == late.member && slices.Contains(reader.Owned, late.partition):
			w.t.Fatalf("%+v of the partition's reader got %v", late, refusal)
		case refusal == nil && reader != nil && late.epoch < reader.Epoch:
			w.passed++
		}
	}
}

// calmDown has all clients behave, until those that crashed have expired.
func (w *world) calmDown() {
	for round := range 30 {
		for _, c := range w.clients {
			w.catchUp(c)
			w.beat(c, false)
		}
		if round == 0 || w.group.NeedsRebalance() {
			w.rebalanceClassic()
		}
		w.checkSafety()
		w.pass(time.Second)
	}
}

func (c *client) wants(t consumergroup.Topic) bool {
	return slices.Contains(c.Names, t.Name) || c.Pattern.String() != "" && strings.HasPrefix(t.Name, "a")
}

// checkOutcome checks that each wanted partition has a reader that wants it, and that the load is even.
func (w *world) checkOutcome() {
	w.clients = slices.DeleteFunc(w.clients, func(c *client) bool { return c.Instance != nil && !w.isMember(c) }) // duplicates
	expect.Equal(w.t, len(w.group.Members()), len(w.clients))
	if !slices.ContainsFunc(w.clients, func(c *client) bool { return !c.classic }) {
		return // The coordinator would have given the group back to a leader.
	}
	expect.Equal(w.t, w.group.Stable(), true)
	unchecked := 0
	for _, c := range w.clients {
		unchecked += len(c.Owned)
	}
	for _, t := range w.topics {
		wanting := slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return !c.wants(t) })
		if len(wanting) == 0 {
			continue
		}
		shares := make([]int, len(wanting))
		idlest := slices.MinFunc(wanting, func(a, b *client) int { return cmp.Compare(len(a.Owned), len(b.Owned)) })
		for index := range t.Partitions {
			p := consumergroup.Partition{Topic: t.ID, Index: index}
			i := slices.IndexFunc(wanting, func(c *client) bool { return slices.Contains(c.Owned, p) })
			if i < 0 {
				w.t.Fatalf("nobody reads %s/%d", t.Name, index)
			}
			shares[i]++
			unchecked--
			if w.group.Assignor() == consumergroup.Uniform && len(wanting[i].Owned) > len(idlest.Owned)+1 {
				w.t.Fatalf("%s should take %s/%d from %s", idlest.Member, t.Name, index, wanting[i].Member)
			}
		}
		if w.group.Assignor() == consumergroup.Range && slices.Max(shares) > slices.Min(shares)+1 {
			w.t.Fatalf("%s is shared as %v", t.Name, shares)
		}
	}
	expect.Equal(w.t, unchecked, 0)
}

func TestUniformMovesOnlyWhatItMust(t *testing.T) {
	topics := consumergroup.NewTopics([]consumergroup.Topic{
		{ID: [16]byte{1}, Name: "a", Partitions: 37}, {ID: [16]byte{2}, Name: "b", Partitions: 63},
	})
	g := consumergroup.New(0, session)
	owners := map[consumergroup.Partition]string{}
	moves := func() (n int) {
		for _, m := range g.Members() {
			for _, p := range m.Target {
				if owners[p] != m.ID {
					owners[p] = m.ID
					n++
				}
			}
		}
		return n
	}
	for n := 1; n <= 30; n++ {
		_, refusal := g.Heartbeat(time.Unix(0, 0), topics, consumergroup.Heartbeat{Member: fmt.Sprint(n), Names: []string{"a", "b"}})
		expect.Equal(t, refusal, (*kerr.Error)(nil))
		expect.Equal(t, moves(), 100/n)
	}
	for len(g.Members()) > 1 {
		leaving := g.Members()[len(g.Members())/2]
		had := len(leaving.Target)
		expect.Equal(t, g.Remove(leaving.ID, nil), (*kerr.Error)(nil))
		expect.Equal(t, moves(), had)
	}
}

func TestEpochsBeginAnewAfterTheLast(t *testing.T) {
	topics := consumergroup.NewTopics(nil)
	g := consumergroup.New(consumergroup.LastEpoch-1, session)
	beat := func(epoch int32) (consumergroup.Reply, *kerr.Error) {
		return g.Heartbeat(time.Unix(0, 0), topics, consumergroup.Heartbeat{Member: "a", Epoch: epoch})
	}
	last, _ := beat(consumergroup.Join)
	_, refusal := beat(last.Epoch)
	expect.Equal(t, refusal, kerr.FencedMemberEpoch)
	first, _ := beat(consumergroup.Join)
	expect.Equal(t, first.Epoch, 1)
}
