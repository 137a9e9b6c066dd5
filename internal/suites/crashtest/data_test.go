package crashtest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/producer"
)

type (
	topic   = streambed.Topic[string, string]
	config  = streambed.TopicConfig
	message = streambed.Message[string, string]
	record  = streambed.Record[string, string]
	sender  = producer.Producer[string, string]
	poller  = consumer.Consumer[string, string]
)

var (
	// Producers write events, which a group copies and the application reads.
	events = topic{Name: "events", Config: config{Partitions: 3}}
	copies = topic{Name: "copies", Config: config{Partitions: 2, Compression: streambed.LZ4}}
	totals = topic{Name: "totals", Config: config{Partitions: 2}}
	pairs  = topic{Name: "pairs"}
	// The application reads totals back, and writes each to echoes.
	echoes = topic{Name: "echoes"}
	// A transaction writes a transfer and the balances of its two accounts.
	transfers = topic{Name: "transfers"}
	accounts  = topic{Name: "accounts", Config: config{Partitions: 2, IndexKeys: true}}
	// Each of these loses records in another way.
	profiles = topic{Name: "profiles", Config: config{
		Partitions: 2, Compact: true, IndexKeys: true, RetainTombstonesFor: 6 * tick, MinDirtyRatio: 0.1,
		Compression: streambed.Uncompressed,
	}}
	expiring = topic{Name: "expiring", Config: config{RetainFor: 10 * tick}}
	trimmed  = topic{Name: "trimmed", Config: config{IndexKeys: true}}
	erased   = topic{Name: "erased", Config: config{IndexKeys: true}}

	topics = []topic{events, copies, totals, pairs, echoes, transfers, accounts, profiles, expiring, trimmed, erased}
)

const (
	scratchPrefix = "scratch-"
	users         = 12
	batchRecords  = 4
	// tick is how far the clock moves at a time.
	tick = 2 * time.Second
)

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func createTopics(ctx context.Context, db *streambed.DB) error {
	for _, t := range topics {
		if err := db.CreateTopic(ctx, t.Name, t.Config); err != nil && !errors.Is(err, streambed.ErrTopicExists) {
			return err
		}
	}
	return nil
}

// scratchRange returns the numbers of the oldest scratch topic and of the next.
func scratchRange(db *streambed.DB) (oldest, next int64, _ error) {
	infos, err := db.Topics()
	for _, info := range infos {
		if digits, ok := strings.CutPrefix(info.Name, scratchPrefix); ok {
			n := number(digits)
			if next == 0 {
				oldest = n
			}
			oldest = min(oldest, n)
			next = max(next, n+1)
		}
	}
	return oldest, next, err
}

// number returns zero for what is not one, which the checks that follow notice.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func user(n int) string { return fmt.Sprint("user", n) }

// event returns a writer's nth record, so that the checker can make it again.
func event(writer string, n int64) message {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(writer))), uint64(n)))
	return message{
		Key:   user(random.IntN(users)),
		Value: fmt.Sprintf("%s:%d %s", writer, n, filler(random)),
		Time:  epoch.Add(-time.Duration(random.IntN(100)) * time.Second),
	}
}

func eventID(_, value string) string {
	id, _, _ := strings.Cut(value, " ")
	return id
}

// profile returns the nth record of profiles.
func profile(n int64) message {
	random := rand.New(rand.NewPCG(0, uint64(n)))
	key := user(random.IntN(users))
	if random.IntN(3) == 0 {
		return message{Key: key, Tombstone: true}
	}
	m := message{Key: key, Value: fmt.Sprintf("colour%d %d %s", random.IntN(4), n, filler(random))}
	if random.IntN(40) == 0 {
		m.Value += strings.Repeat("large", 8000) // spans the blocks of a WAL
	}
	return m
}

func colour(_, value string) string { return eventID("", value) }

// filler returns text that hardly compresses.
func filler(random *rand.Rand) string {
	var text []byte
	for range random.IntN(20) {
		text = strconv.AppendUint(text, random.Uint64(), 36)
	}
	return string(text)
}
