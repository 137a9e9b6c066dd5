package producer_test

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

func refusal(t *testing.T, p *textProducer, number int64) error {
	_, err := p.EnqueueNumbered(t.Context(), number, message{Value: "refused"})
	return err
}

func TestTheTwoWaysOfNumberingDoNotMix(t *testing.T) {
	db := streambedtest.Open(t)
	for range 2 { // the second time, all are repeats
		p := newProducer(t, db, events(1), loader)
		numbered(t, p, 1, "a")
		numbered(t, p, 2, "b")
		_, deleting := p.Delete(t.Context(), "k")
		_, sending := p.Send(t.Context(), "k", "v")
		_, batching := p.SendBatch(t.Context(), message{})
		_, enqueuing := p.Enqueue(t.Context(), message{})
		for _, err := range []error{deleting, sending, batching, enqueuing} {
			expect.Error(t, err, streambed.ErrInvalid, "loader", "EnqueueNumbered", "another name")
		}
		numbered(t, p, 3, "c")
		expect.OK(t, p.Close())
		expect.Equal(t, values(t, db, 0), []string{"a", "b", "c"})
	}

	p := newProducer(t, db, events(1), loader)
	enqueue(t, p, "takes 4")
	expect.Error(t, refusal(t, p, 4), streambed.ErrInvalid, "mixes")
	expect.Error(t, refusal(t, p, 9), streambed.ErrInvalid, "mixes")
	expect.OK(t, p.Close())

	p = newProducer(t, db, events(1), loader)
	expect.Error(t, outcome(t, numbered(t, p, 3, "c")), producer.ErrDuplicate)
	expect.Error(t, refusal(t, p, 4), streambed.ErrInvalid, "mixes")
}

func TestANumberThatWasPassedOverIsRefused(t *testing.T) {
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), loader)
	numbered(t, p, 2, "a")
	expect.OK(t, p.Close())

	p = newProducer(t, db, events(1), loader)
	for _, number := range []int64{4, 5, 8} {
		numbered(t, p, number, "b")
	}
	for _, number := range []int64{3, 6, 7} {
		expect.Error(t, refusal(t, p, number), streambed.ErrInvalid, "after 8", "rising order")
	}
	for _, number := range []int64{1, 2, 4, 5, 8} {
		expect.Error(t, outcome(t, numbered(t, p, number, "repeat")), producer.ErrDuplicate)
	}
	expect.OK(t, p.Close())
	expect.Equal(t, values(t, db, 0), []string{"a", "b", "b", "b"})
}

func TestNumbersFromManyGoroutinesAreWrittenOrRefused(t *testing.T) {
	const sends = 20_000
	db := streambedtest.Open(t)
	p := newProducer(t, db, events(1), loader)
	var next, refused atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for number := next.Add(1); number <= sends; number = next.Add(1) {
				_, err := p.EnqueueNumbered(t.Context(), number, message{Value: strconv.FormatInt(number, 10)})
				if errors.Is(err, streambed.ErrInvalid) {
					refused.Add(1)
				} else if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	expect.OK(t, p.Close())
	expect.Equal(t, stored(t, db)+refused.Load(), sends)
}

func TestARepeatTooOldToRememberIsRefused(t *testing.T) {
	const sends = 1<<16 + 1
	p := newProducer(t, streambedtest.Open(t), events(1), loader)
	for i := range int64(sends) {
		numbered(t, p, 2*(i+1), "")
	}
	expect.Error(t, refusal(t, p, 2), streambed.ErrInvalid)
	expect.Error(t, outcome(t, numbered(t, p, 4, "")), producer.ErrDuplicate)
}
