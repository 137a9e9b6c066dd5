package broker

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/expect"
)

// A fuzzer cannot guess a random id or a checksum. So the test puts the producer id of the transactional
// id "x" in the place of someProducer, and works out a batch's checksum where that is someChecksum.
const (
	someProducer = 0x7072_6f64_7563_6572
	someChecksum = 0x6372_6321
)

// FuzzRequests sends bytes down a connection. The server must not panic or hang, must give back its
// buffers, must know every open transaction, and must leave a sound database.
func FuzzRequests(f *testing.F) {
	all := newAPIs()
	for _, key := range slices.Sorted(maps.Keys(all)) {
		for _, version := range []int16{all[key].min, max(all[key].max, 0)} {
			req := kmsg.RequestForKey(key)
			req.SetVersion(version)
			f.Add(frame(req))
		}
	}
	for _, requests := range conversations() {
		f.Add(frames(requests))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		synctest.Test(t, func(t *testing.T) { converse(t, sent, io.Discard) })
	})
}

// converse sends bytes to a new server, and copies its answers.
func converse(t *testing.T, sent []byte, answers io.Writer) {
	r := newFixture(t, nil)
	ctx, stop := context.WithTimeout(t.Context(), time.Hour)
	defer stop()
	transactions := r.db.Transactions()
	producer, err := transactions.Init(ctx, "x", time.Minute, transaction.NoProducer)
	expect.OK(t, err)
	client, done := r.connect(ctx)
	go func() { _, _ = client.Write(fillIn(sent, producer.ID)) }()
	_, _ = io.Copy(answers, client)
	<-done
	synctest.Wait() // a transaction may time out just as the connection does
	if strings.Contains(r.logged.String(), `error="panic`) || !r.budget.free.TryAcquire(int64(r.budget.size)) {
		t.Errorf("it panicked, or kept a share of the budget: %s", &r.logged)
	}
	expect.OK(t, r.db.Verify(t.Context()))
	for _, open := range transactions.Stats() {
		expect.OK(t, transactions.Abort(t.Context(), open.ID, transaction.NoProducer))
	}
	expect.Equal(t, len(r.db.Log().OpenTransactions()), 0, "the transactions that the coordinator does not know")
}

func fillIn(sent []byte, producer int64) []byte {
	sent = bytes.ReplaceAll(sent, binary.BigEndian.AppendUint64(nil, someProducer), binary.BigEndian.AppendUint64(nil, uint64(producer)))
	// A batch's length is followed by a leader's epoch, a magic byte and the checksum, which is of the rest.
	const lengthToChecksum, headerInLength = 4 + 4 + 1, 4 + 1 + 4
	for at := lengthToChecksum; at+4 <= len(sent); at++ {
		if binary.BigEndian.Uint32(sent[at:]) != someChecksum {
			continue
		}
		rest := sent[at+4:]
		if size := binary.BigEndian.Uint32(sent[at-lengthToChecksum:]) - headerInLength; size <= uint32(len(rest)) {
			binary.BigEndian.PutUint32(sent[at:], crc32.Checksum(rest[:size], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	return sent
}

func frames(requests []kmsg.Request) (sent []byte) {
	for _, req := range requests {
		sent = append(sent, frame(req)...)
	}
	return sent
}
