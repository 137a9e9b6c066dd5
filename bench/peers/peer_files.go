package main

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tidwall/wal"
	bolt "go.etcd.io/bbolt"

	"github.com/streambed/streambed/partition"
)

// fileStore is the machine's limit: the records' bytes, and nothing else.
type fileStore struct {
	*os.File
	recordBytes int
}

func openFile(_ context.Context, j job) (fileStore, error) {
	f, err := os.OpenFile(filepath.Join(j.dataDir(), "plain"), os.O_CREATE|os.O_WRONLY, 0o600)
	return fileStore{f, j.Input.recordBytes()}, err
}

func syncData(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }

func (s fileStore) enqueue(_ context.Context, batch workload) error {
	_, err := s.Write(batch.data)
	return errors.Join(err, syncData(s.File))
}

func (fileStore) finish(context.Context) error { return nil }

func (s fileStore) count(context.Context) (int, error) {
	info, err := s.Stat()
	if err != nil {
		return 0, err
	}
	return int(info.Size()) / s.recordBytes, nil
}

// walStore is one log for all partitions, which spares it a sync for each. It takes one
// writer at a time.
type walStore struct {
	*wal.Log
	batch wal.Batch
	last  uint64
}

func openWAL(_ context.Context, j job) (*walStore, error) {
	log, err := wal.Open(j.dataDir(), nil)
	return &walStore{Log: log}, err
}

func (s *walStore) enqueue(_ context.Context, batch workload) error {
	for i := range batch.len() {
		s.last++
		s.batch.Write(s.last, batch.record(i))
	}
	return s.WriteBatch(&s.batch)
}

func (*walStore) finish(context.Context) error { return nil }

func (s *walStore) send(_ context.Context, record []byte) error {
	s.last++
	return s.Write(s.last, record)
}

func (s *walStore) count(context.Context) (int, error) {
	last, err := s.LastIndex()
	return int(last), err
}

// boltStore has a bucket for each partition, keyed by offset.
type boltStore struct {
	*bolt.DB
	partitions int
}

func openBolt(_ context.Context, j job) (boltStore, error) {
	db, err := bolt.Open(filepath.Join(j.dataDir(), "bolt"), 0o600,
		&bolt.Options{NoFreelistSync: true, FreelistType: bolt.FreelistMapType, InitialMmapSize: 1 << 30})
	if err != nil {
		return boltStore{}, err
	}
	db.MaxBatchSize = j.Goroutines // or each batch would wait 10 ms for writers that do not exist
	return boltStore{db, j.Partitions}, nil
}

func (s boltStore) send(_ context.Context, record []byte) error {
	name := []byte{byte(partition.Hash(record[:keyBytes], s.partitions))}
	return s.Batch(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		bucket.FillPercent = 1 // keys only ever rise
		offset, err := bucket.NextSequence()
		return errors.Join(err, bucket.Put(binary.BigEndian.AppendUint64(nil, offset), record))
	})
}

func (s boltStore) count(context.Context) (records int, err error) {
	err = s.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
			records += bucket.Stats().KeyN
			return nil
		})
	})
	return records, err
}
