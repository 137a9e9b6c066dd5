//go:build linux

package exactlyonce

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// franzLoop copies the input, a transaction for each poll. It runs in a process of its own.
func franzLoop(addr, id, protocol string) error {
	ctx := context.Background()
	options := append(quickToReconnect(addr),
		kgo.TransactionalID(id), kgo.TransactionTimeout(longTransaction),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(input), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.Dialer(dialUntilUp))
	if protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	session, err := kgo.NewGroupTransactSession(options...)
	if err != nil {
		return err
	}
	defer session.Close()
	// This aborts what a predecessor left open, whose pending offsets the group would wait for.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for h := newHolder(); ; {
		records := session.PollFetches(ctx).Records()
		if len(records) == 0 {
			continue
		}
		if err := session.Begin(); err != nil {
			return err
		}
		sent := session.ProduceSync(ctx, copiesOf(records)...).FirstErr() == nil
		last := sent && h.holdIfAsked(records[len(records)-1]) == commitAndExit
		committed, err := session.End(ctx, kgo.TransactionEndTry(sent))
		if last {
			return reportLast(committed, err)
		}
		if err != nil {
			return err
		}
	}
}

// dialUntilUp waits for the server, since franz-go gives a transaction up when a dial is refused.
func dialUntilUp(ctx context.Context, network, addr string) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func reportLast(committed bool, err error) error {
	if committed {
		return errors.New("the zombie committed")
	}
	fmt.Printf("%s: %v\n", refused, cmp.Or(err, errors.New("it is no longer a member")))
	return nil
}

// copiesOf chooses partitions so that the workers' transactions interleave in each.
func copiesOf(records []*kgo.Record) (all []*kgo.Record) {
	for _, r := range records {
		n, _ := strconv.Atoi(string(r.Value)) // the check finds a value that is no number
		all = append(all, &kgo.Record{Topic: copies, Partition: int32(n % users % partitions), Key: r.Key, Value: r.Value})
	}
	return all
}

// A holder follows the trial's orders to hold a transaction.
type holder struct {
	lines chan string
	from  int // the first record to hold at, or zero
}

func newHolder() *holder {
	h := &holder{lines: make(chan string, 1)}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			h.lines <- lines.Text()
		}
	}()
	return h
}

// holdIfAsked returns the line that let the worker go on, if it held.
func (h *holder) holdIfAsked(sent *kgo.Record) string {
	select {
	case line := <-h.lines:
		h.from, _ = strconv.Atoi(line)
	default:
	}
	if n, _ := strconv.Atoi(string(sent.Value)); h.from == 0 || n < h.from {
		return ""
	}
	h.from = 0
	fmt.Printf("%s %s\n", holding, sent.Value)
	return <-h.lines
}
