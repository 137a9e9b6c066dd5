package streams_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

// A propLedger counts payments twice: by payer and then payee, and the other way round.
type propLedger struct {
	app              *streams.App
	byPayer, byPayee streams.KTable[string, propBag]
}

// audit compares the tables in one view, and returns how many payments they hold.
func (l propLedger) audit() (total int, err error) {
	err = l.app.View(func(v *streams.View) error {
		paid := map[[2]string]int{}
		received := map[[2]string]int{}
		for row, err := range l.byPayer.All(v) {
			if err != nil {
				return err
			}
			for payee, n := range row.Value {
				paid[[2]string{row.Key, payee}] = n
				total += n
			}
		}
		// Get takes another path to the rows than All.
		for i := range propKeys {
			payers, _, err := l.byPayee.Get(v, propKey(i))
			if err != nil {
				return err
			}
			for payer, n := range payers {
				received[[2]string{payer, propKey(i)}] = n
			}
		}
		if !maps.Equal(paid, received) {
			return fmt.Errorf("the tables disagree:\n%v\n%v", paid, received)
		}
		return nil
	})
	return total, err
}

// watch audits until done is closed.
func (l propLedger) watch(done <-chan struct{}) error {
	for before := 0; ; {
		total, err := l.audit()
		if err != nil {
			return err
		}
		if total < before {
			return fmt.Errorf("a view has %d payments, after one with %d", total, before)
		}
		select {
		case <-done:
			return nil
		default:
			before = total
		}
	}
}

const propWriters, propBatches, propBatchSize = 3, 30, 25

// pay also audits after each batch, so that there are views all through the input
// however the goroutines are scheduled.
func (l propLedger) pay(ctx context.Context, p *producer.Producer[string, string], random *rand.Rand) error {
	for batch := range propBatches {
		payments := make([]message, propBatchSize)
		for i := range payments {
			payments[i] = message{Key: propKey(random.IntN(propKeys)), Value: propKey(random.IntN(propKeys))}
		}
		_, err := p.SendBatch(ctx, payments...)
		least := 0
		if err == nil && batch%5 == 0 {
			least = (batch + 1) * propBatchSize
			err = l.app.CatchUp(ctx)
		}
		total, auditErr := l.audit()
		if err := errors.Join(err, auditErr); err != nil {
			return err
		}
		if total < least {
			return fmt.Errorf("a view has %d payments, after catching up with %d", total, least)
		}
	}
	return nil
}

func TestTablesAgreeInEveryViewWhileWritersRun(t *testing.T) {
	count := func(_, other string, bag propBag) propBag { return propPour("", propBag{other: 1}, bag) }
	propEachSeed(t, func(t *testing.T, random *rand.Rand) {
		db := streambedtest.Open(t)
		topology := streams.New("app")
		payments := topic[string, string]("payments", 4)
		s := streams.From(topology, payments)
		reversed := streams.Map(s, func(payer, payee string) (string, string) { return payee, payer })
		ledger := propLedger{
			byPayer: streams.Aggregate(s.GroupByKey(), "by-payer", count),
			byPayee: streams.Aggregate(reversed.GroupByKey(), "by-payee", count),
		}
		ledger.app = start(t, db, topology, &streams.Options{Tasks: 4, MaxRoundRecords: 16 + random.IntN(40)})

		var writers, watcher errgroup.Group
		for range propWriters {
			p, err := producer.New(db, payments, nil)
			expect.OK(t, err)
			own := rand.New(rand.NewPCG(random.Uint64(), 0))
			writers.Go(func() error { return errors.Join(ledger.pay(t.Context(), p, own), p.Close()) })
		}
		done := make(chan struct{})
		watcher.Go(func() error { return ledger.watch(done) })
		err := errors.Join(writers.Wait(), ledger.app.CatchUp(t.Context()))
		close(done)
		expect.OK(t, errors.Join(err, watcher.Wait()))

		total, err := ledger.audit()
		expect.OK(t, errors.Join(err, ledger.app.Close()))
		expect.Equal(t, total, propWriters*propBatches*propBatchSize, "payments")
	})
}
