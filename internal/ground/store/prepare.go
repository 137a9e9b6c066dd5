package store

import (
	"errors"

	"github.com/streambed/streambed/internal/ground/store/internal/datadir"
)

// prepareDir readies the directory for a writable Pebble. It runs once Pebble has replayed the
// WALs and before its first change, so a directory that Pebble refuses stays as it was.
func (s *Store) prepareDir(inv *datadir.Inventory, mustShrink bool) error {
	p := s.fs
	outOfInodes := p.outOfInodes()
	if outOfInodes {
		p.releaseInodes()
	} else {
		defer p.reserveInodes()
	}
	if !p.space.watched {
		return s.markOpen(inv)
	}

	needed := inv.WALBytes() + s.reserveFor(inv.TableBytes()) + minFreeBytes
	needsSpace := mustShrink || outOfInodes || p.freeBytes() < needed
	if err := s.dir.TruncateWALs(inv); err != nil {
		return err
	}
	if needsSpace {
		if err := s.dir.RemoveUnneeded(inv); err != nil {
			return err
		}
	}
	if err := s.markOpen(inv); err != nil {
		return err
	}
	if needsSpace {
		if err := s.shrinkTables(inv); err != nil {
			return err
		}
	}
	p.resizeReserve(max(p.space.reserve.size.Load(), minFreeBytes))
	if p.space.reserve.size.Load() < minFreeBytes {
		p.becomeFull() // what little space there is must go to the WAL
	}
	return nil
}

// markOpen brings the directory to the present format, and stamps it as open.
func (s *Store) markOpen(inv *datadir.Inventory) error {
	p := s.fs
	if p.stamp != "" {
		return nil // Pebble is being opened again
	}
	if err := p.withReserve(func() error { return s.dir.Upgrade(inv, s.isBackup.Load()) }); err != nil {
		return err
	}
	return p.withReserve(func() error {
		stamp, err := s.dir.StampOpen(inv)
		if err == nil {
			p.stamp = stamp
		}
		return err
	})
}

// finishDir follows the closing of a writable Pebble. It gives back the space of what was
// deleted, which Pebble would keep until some time after the next Open, and stamps the
// directory as closed.
func (s *Store) finishDir() error {
	p := s.fs
	wasFull := p.isFull()
	p.wals.maxSpareBytes.Store(0)
	p.keepSpareWALs(nil)
	p.reset()
	p.checkUnmixed()
	p.checkNotReplaced()
	if err := s.Err(); err != nil {
		return err
	}
	if wasFull || s.budget.freed {
		if err := s.freeSpaceAfterClose(wasFull); err != nil {
			return err
		}
	}
	p.reserveInodes()
	return s.dir.StampClosed(p.stamp, s.isBackup.Load())
}

func (s *Store) freeSpaceAfterClose(wasFull bool) error {
	inv, err := s.dir.Inspect()
	if err == nil && wasFull {
		err = errors.Join(s.dir.TruncateWALs(inv), s.dir.RemoveUnneeded(inv))
	}
	if err == nil && s.budget.freed {
		err = s.shrinkTables(inv)
	}
	if err == nil && s.fs.space.watched {
		s.fs.resizeReserve(s.reserveFor(inv.TableBytes()))
	}
	return err
}
