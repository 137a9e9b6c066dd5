package crashtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/log"
	"github.com/streambed/streambed/streambedtest"
)

// In each round, each Kafka client writes twice to every partition of wireOutputs, and moves the group
// of its own name past that round's record in wireInput.
var (
	wireInput   = topic{Name: "input"}
	wireOutputs = []topic{{Name: "left", Config: streambed.TopicConfig{Partitions: 2}}, {Name: "right", Config: streambed.TopicConfig{Partitions: 1}}}
)

const (
	wireRounds = 4
	// wireCuts is about how many cuts one seed gives.
	wireCuts = 40
)

// The ways in which a round ends.
const (
	byCommit = iota
	byAbort
	byFencing
)

// A wireClient is a transactional producer, with what it has been told.
type wireClient struct {
	id       string
	version2 bool
	endings  []int

	// ended is how many rounds have been acknowledged as over. If prepared is set, so has all of
	// the next one but its end, and it is that producer's.
	ended    int
	prepared *transaction.Producer
}

// TestNoPowerCutTearsAKafkaTransaction cuts the power while clients commit, abort and fence. Each
// transaction must then be whole with its offset, or gone. None that was acknowledged may be lost.
func TestNoPowerCutTearsAKafkaTransaction(t *testing.T) {
	met := map[string]int{}
	for seed, left := *firstSeed, *crashes; left > 0; seed++ {
		for i, cut := range cutTransactions(t, seed) {
			t.Run(fmt.Sprintf("seed %d cut %d", seed, i), func(t *testing.T) { cut.check(t, met) })
			left--
		}
	}
	if met["aborting"] == 0 || met["open"] == 0 || met["prepared"] == 0 {
		t.Errorf("the cuts did not meet every stage of a transaction: %v", met)
	}
}

type wireCut struct {
	disk    *disktest.Disk
	clients []wireClient
}

type wireLife struct {
	network *kafkatest.Network
	mu      sync.Mutex // guards what the clients have been told
	clients []wireClient
}

func openForWire(t *testing.T, disk *disktest.Disk, readOnly bool) *streambed.DB {
	return testdb.Open(t, store.Options{FS: disk, Clock: streambedtest.NewClock(epoch), MemtableBytes: 256 << 10, ReadOnly: readOnly})
}

// cutTransactions runs all rounds, and returns what some power cuts meanwhile would have left.
func cutTransactions(t *testing.T, seed uint64) (cuts []wireCut) {
	random := rand.New(rand.NewPCG(seed, 0))
	disk := disktest.New()
	db := openForWire(t, disk, false)
	expect.OK(t, testdb.WriteRaw(db, wireInput.Name, slices.Repeat([]log.Entry{testdb.Value("")}, wireRounds)...))
	for _, output := range wireOutputs {
		expect.OK(t, db.CreateTopic(t.Context(), output.Name, output.Config))
	}
	l := &wireLife{network: kafkatest.ServeInMemory(t, db, nil)}
	for i := range 3 {
		endings := []int{byCommit, byCommit, byAbort, byFencing}
		random.Shuffle(wireRounds, func(i, j int) { endings[i], endings[j] = endings[j], endings[i] })
		l.clients = append(l.clients, wireClient{id: fmt.Sprint("client-", i), version2: i%2 == 0, endings: endings})
	}
	stop := disk.Before(func(disktest.Op, string) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		cuts = append(cuts, wireCut{disk.Crash(random.Uint64(), pick(random, 0, 50, 100)), slices.Clone(l.clients)})
		return nil
	})
	var clients errgroup.Group
	for i := range l.clients {
		clients.Go(func() error { return l.run(t.Context(), &l.clients[i]) })
	}
	expect.OK(t, errors.Join(clients.Wait(), db.Close()))
	stop()
	random.Shuffle(len(cuts), func(i, j int) { cuts[i], cuts[j] = cuts[j], cuts[i] })
	return cuts[:min(len(cuts), wireCuts)]
}

func (c *wireClient) connect(network *kafkatest.Network) (*kgo.Client, error) {
	opts := []kgo.Opt{
		kgo.SeedBrokers(network.Addr()), kgo.Dialer(network.DialContext), kgo.TransactionalID(c.id), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }),
	}
	if !c.version2 {
		opts = append(opts, kgo.MaxVersions(kversion.V3_6_0()))
	}
	return kgo.NewClient(opts...)
}

func (l *wireLife) tell(c *wireClient, ended int, prepared *transaction.Producer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.ended = ended
	c.prepared = prepared
}

func (l *wireLife) run(ctx context.Context, c *wireClient) error {
	client, err := c.connect(l.network)
	if err != nil {
		return err
	}
	defer func() { client.Close() }()
	for round, ending := range c.endings {
		producer, err := c.prepare(ctx, client, round)
		if err != nil {
			return err
		}
		l.tell(c, round, &producer)
		if ending == byFencing {
			client.Close()
			client, _ = c.connect(l.network) // these options have worked
			_, _, err = client.ProducerID(ctx)
		} else {
			err = client.EndTransaction(ctx, ending == byCommit)
		}
		if err != nil {
			return err
		}
		l.tell(c, round+1, nil)
	}
	return nil
}

// records returns half of what the client writes in a round.
func (c *wireClient) records(round, half int) (records []*kgo.Record) {
	for _, output := range wireOutputs {
		for p := range int32(output.Config.Partitions) {
			records = append(records, &kgo.Record{Topic: output.Name, Partition: p, Key: []byte(c.id), Value: fmt.Append(nil, round, "/", half)})
		}
	}
	return records
}

// prepare does all of a round but its end.
func (c *wireClient) prepare(ctx context.Context, client *kgo.Client, round int) (p transaction.Producer, err error) {
	err = errors.Join(client.BeginTransaction(),
		client.ProduceSync(ctx, c.records(round, 0)...).FirstErr(), client.ProduceSync(ctx, c.records(round, 1)...).FirstErr())
	if err != nil {
		return p, err
	}
	p.ID, p.Epoch, err = client.ProducerID(ctx)
	if err != nil {
		return p, err
	}
	req := kmsg.TxnOffsetCommitRequest{
		TransactionalID: c.id, Group: c.id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: wireInput.Name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(round + 1)}}}},
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return p, err
	}
	return p, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// check counts in met the stages of the transactions that it finds.
func (cut wireCut) check(t *testing.T, met map[string]int) {
	ctx := t.Context()
	db := openForWire(t, cut.disk, true)
	for _, open := range access.Engine(db).Transactions().Stats() {
		met[map[bool]string{false: "open", true: "aborting"}[open.Aborting]]++
	}
	expect.OK(t, errors.Join(db.Verify(ctx), db.Close()))

	db = openForWire(t, cut.disk, false)
	transactions := access.Engine(db).Transactions()
	for i, c := range cut.clients {
		if c.prepared != nil && c.endings[c.ended] == byCommit {
			// As Flink does, it commits what it had prepared, whether or not it has done so before.
			p := testdb.ResumeTransactor(db, c.id, *c.prepared)
			p.Version2 = c.version2
			expect.OK(t, p.End(ctx, true))
			cut.clients[i].ended++
			met["prepared"]++
		}
		if err := transactions.Abort(ctx, c.id, transaction.NoProducer); !errors.Is(err, streambed.ErrNotFound) {
			expect.OK(t, err)
		}
	}
	for _, c := range cut.clients {
		c.checkRounds(t, db)
	}
	expect.Equal(t, len(transactions.Stats()), 0, "the open transactions")
	expect.OK(t, errors.Join(db.Verify(ctx), db.Close()))
}

// checkRounds checks that exactly the committed ones of the client's rounds that are over are there.
func (c *wireClient) checkRounds(t *testing.T, db *streambed.DB) {
	var want, got []string
	var wantOffset int64
	for round, ending := range c.endings[:c.ended] {
		if ending != byCommit {
			continue
		}
		wantOffset = int64(round + 1)
		for _, r := range slices.Concat(c.records(round, 0), c.records(round, 1)) {
			want = append(want, fmt.Sprint(r.Topic, r.Partition, "=", string(r.Value)))
		}
	}
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		if string(r.Key) == c.id {
			got = append(got, fmt.Sprint(r.Topic, r.Partition, "=", string(r.Value)))
		}
	}
	slices.Sort(want)
	slices.Sort(got)
	expect.Equal(t, strings.Join(got, " "), strings.Join(want, " "), "the records of "+c.id)
	input, err := access.Engine(db).Log().Topic(wireInput.Name)
	expect.OK(t, err)
	offset, _ := access.Engine(db).Groups().Committed(c.id, input, 0)
	expect.Equal(t, offset, wantOffset, "the offset of "+c.id)
}
