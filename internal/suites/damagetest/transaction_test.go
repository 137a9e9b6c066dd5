package damagetest

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/engine/keyspace"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
)

// beginKafkaTransaction writes its id to the topic "precious", and moves the group of that name.
func beginKafkaTransaction(t *testing.T, db *streambed.DB, id string) *testdb.Transactor {
	t.Helper()
	p, err := testdb.NewTransactor(t.Context(), db, id)
	expect.OK(t, err)
	expect.OK(t, errors.Join(p.Write(t.Context(), "precious", id), p.Move(t.Context(), id, "precious", 1)))
	return p
}

func TestKafkaTransactionsEndOnAFullDisk(t *testing.T) {
	d := newSmallDisk(t, 1, 2<<20, store.Options{MemtableBytes: 256 << 10})
	ctx := t.Context()
	committed := beginKafkaTransaction(t, d.db, "committed")
	aborted := beginKafkaTransaction(t, d.db, "aborted")
	beginKafkaTransaction(t, d.db, "fenced")
	expect.Error(t, d.fill(smallDiskBytes), syscall.ENOSPC)
	expect.Error(t, aborted.Write(ctx, "precious", string(testdb.Noise(1, 1<<19))), syscall.ENOSPC)

	repeat := *committed
	expect.OK(t, errors.Join(committed.End(ctx, true), repeat.End(ctx, true), aborted.End(ctx, false)))
	_, err := testdb.NewTransactor(ctx, d.db, "fenced")
	expect.OK(t, err)
	d.reopen()
	testdb.ExpectValues(t, d.db, "precious", "a b committed")
	expect.OK(t, d.db.Verify(ctx))
}

func TestAnOpenKafkaTransactionIsInABackupAndNotInASalvage(t *testing.T) {
	ctx := t.Context()
	opts := store.Options{FS: disktest.New(), MemtableBytes: 256 << 10}
	db := testdb.Open(t, opts)
	expect.OK(t, testdb.WriteRaw(db, "precious", testdb.Value("a")))
	done := beginKafkaTransaction(t, db, "done")
	beforeEnd := done.Producer
	expect.OK(t, done.End(ctx, true))
	open := beginKafkaTransaction(t, db, "open").Producer
	expect.OK(t, errors.Join(db.Backup(ctx, "/backup"), db.Close()))
	_, err := engine.Salvage(ctx, testdb.Dir, "/saved", opts)
	expect.OK(t, err)

	for dir, want := range map[string]struct {
		err    error
		values string
	}{"/backup": {nil, "a done open"}, "/saved": {transaction.ErrFenced, "a done"}} {
		db, err := testdb.Try(t, dir, opts)
		expect.OK(t, err)
		expect.OK(t, testdb.ResumeTransactor(db, "done", beforeEnd).End(ctx, true))
		expect.Error(t, testdb.ResumeTransactor(db, "open", open).End(ctx, true), want.err)
		testdb.ExpectValues(t, db, "precious", want.values)
		expect.OK(t, db.Verify(ctx))
	}
}

func TestVerifyFindsDamageToAKafkaTransaction(t *testing.T) {
	// The keys are the id, the transaction, its partition and its offset. The partition's has no value.
	for _, damage := range []struct {
		key     int
		removes bool
	}{{0, false}, {0, true}, {1, false}, {1, true}, {3, false}} {
		db := testdb.Open(t, store.Options{FS: disktest.New(), MemtableBytes: 256 << 10})
		expect.OK(t, testdb.WriteRaw(db, "precious", testdb.Value("a")))
		beginKafkaTransaction(t, db, "open")
		s := access.Engine(db).Store()
		var keys [][]byte
		expect.OK(t, store.ScanPrefix(s, keyspace.Coordinator.Key(), func(key, _ []byte) error {
			keys = append(keys, bytes.Clone(key))
			return nil
		}))
		expect.OK(t, s.Commit(t.Context(), store.Funcs{OnApply: func(w *store.Writer) {
			if damage.removes {
				w.Delete(keys[damage.key])
			} else {
				w.Set(keys[damage.key], []byte("?"))
			}
		}}))
		expect.Error(t, db.Verify(t.Context()), streambed.ErrCorrupt, "transaction")
	}
}
