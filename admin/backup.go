package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/doors/remote"
	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
)

// A backup reads from a snapshot, which keeps deleted records on disk and makes Erase wait.
// So a client that takes nothing for some time is cut off.
const (
	stallCheckEvery = 250 * time.Millisecond
	// maxStallOfErase applies while an Erase waits for the snapshot, and maxStall otherwise.
	maxStallOfErase = time.Second
	maxStall        = time.Minute
)

// Verify is [streambed.DB.Verify].
func (s *Service) Verify(ctx context.Context) error {
	return verifyCall.Call(ctx, s.conn(), remote.None{})
}

var verifyCall = remote.DefineAction("Verify", func(ctx context.Context, db *streambed.DB, _ remote.None) error {
	return db.Verify(ctx)
})

// Backup is [streambed.DB.Backup]. The files are made by this process, even if another has the
// database open. That process ends the backup if this one takes no data for a minute, or for a
// second while an Erase is waiting.
func (s *Service) Backup(ctx context.Context, dir string) error {
	original := s.conn().Dir()
	if original == "" {
		db, err := s.conn().DB()
		if err != nil {
			return err
		}
		return db.Backup(ctx, dir)
	}
	return engine.WriteBackup(ctx, original, dir, func(put store.Put) (uint64, error) {
		for part, err := range exportCall.Call(ctx, s.conn(), remote.None{}) {
			if errors.Is(err, remote.ErrNoAnswer) {
				return 0, fmt.Errorf("%w; the program also cuts off a backup that stalls", err)
			}
			if err != nil {
				return 0, err
			}
			if part.Key == nil {
				return part.Commit, nil
			}
			if err := put(part.Key, part.Value); err != nil {
				return 0, err
			}
		}
		return 0, errs.New(errs.Corrupt, "the data of %s ended without the number of its commit", original)
	})
}

// A backupPart is one key of the store. The last part has no key, and has the commit's number.
type backupPart struct {
	Key, Value []byte
	Commit     uint64 `msgpack:",omitempty"`
}

var exportCall = remote.DefineStream("Export", export)

func export(ctx context.Context, db *streambed.DB, _ remote.None, out remote.Sender[backupPart]) error {
	source := access.Engine(db).Store()
	snapshot, err := source.DurableSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()

	// sends goes up before and after each Send, so it is odd during one.
	var sends atomic.Int64
	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stopWatching()
	watcher.Go(func() {
		if waitForStall(watching, source, &sends) {
			out.Abort()
		}
	})
	send := func(part backupPart) error {
		sends.Add(1)
		defer sends.Add(1)
		return out.Send(part)
	}

	commit, err := snapshot.Export(ctx, func(key, value []byte) error { return send(backupPart{Key: key, Value: value}) })
	if err != nil {
		return err
	}
	return send(backupPart{Commit: commit})
}

// waitForStall returns true once one Send has taken too long, and false if ctx ends first.
func waitForStall(ctx context.Context, source *store.Store, sends *atomic.Int64) bool {
	ticker := time.NewTicker(stallCheckEvery)
	defer ticker.Stop()
	var seen int64
	var stalled time.Duration
	for stalled < maxStall && (stalled < maxStallOfErase || !source.Scrubbing()) {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
		stalled += stallCheckEvery
		if now := sends.Load(); now != seen || now%2 == 0 {
			seen = now
			stalled = 0
		}
	}
	return true
}
