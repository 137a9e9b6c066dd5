package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strings"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
)

// A loadMark says how far the load of a file has come. It is the number of a named
// producer's send, so it is committed with the records that it counts, and goes with its
// topic. From the high bits down it has the count of records, so that it only grows;
// whether the last of them ended the file; and a checksum of them all.
//
// The checksum covers records, not the file's bytes. So a file may be mended below the
// mark, grow or be saved in another encoding, but a change to what was loaded is seen.
//
// Marks and their producers' names are stored, so neither may change.
type loadMark int64

const (
	markSumBits = 27
	markEnded   = 1 << markSumBits
)

func (m loadMark) count() int64 { return int64(m) >> (markSumBits + 1) }
func (m loadMark) ended() bool  { return m&markEnded != 0 }

// A loadTally is the running count and checksum of a file's records.
type loadTally struct {
	count   int64
	sum     uint32
	scratch []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (t *loadTally) add(r load.Record) {
	b := binary.AppendVarint(t.scratch[:0], r.Time.UnixMilli())
	b = binary.AppendUvarint(b, uint64(len(r.Value)))
	b = binary.AppendUvarint(b, uint64(len(r.Key)))
	t.scratch = append(b, r.Key...)
	t.count, t.sum = t.count+1, crc32.Update(crc32.Update(t.sum, castagnoli, t.scratch), castagnoli, r.Value)
}

func (t *loadTally) mark() loadMark {
	return loadMark(t.count<<(markSumBits+1) | int64(t.sum%markEnded))
}

// loadName names the producer of a file's nth load. The directory is left out, so that a
// file that was moved is still known.
func loadName(path string, n int) string {
	sum := sha256.Sum256([]byte(strings.TrimSuffix(filepath.Base(path), ".gz")))
	return fmt.Sprintf("streambed produce %x %d", sum[:16], n)
}

// lastLoad returns how often a file of this name was loaded, and how far the last time.
func lastLoad(target *loadTarget, path string) (loads int, last loadMark, err error) {
	for ; ; loads++ {
		p, err := target.producer(loadName(path, loads+1))
		if err != nil {
			return 0, 0, err
		}
		number, err := p.Sequence()
		if err = errors.Join(err, p.Close()); err != nil || number == 0 {
			return loads, last, err
		}
		last = loadMark(number)
	}
}

// loadFile loads what the topic lacks of a file, and returns how many records it had.
func (l *loader) loadFile(ctx context.Context, target *loadTarget) (resumed int64, err error) {
	n, tally, err := l.resume(ctx, target)
	if err != nil {
		return 0, err
	}
	p, err := target.producer(loadName(l.in.name, n))
	if err != nil {
		return 0, err
	}
	defer l.progress(l.status)()
	resumed = tally.count
	var held []byte
	for l.in.err == nil && err == nil {
		// A record is held while the next is read, to learn whether it is the last.
		r := l.in.record
		held = append(append(held[:0], r.Value...), r.Key...)
		if r.Value = held[:len(r.Value)]; r.Key != nil {
			r.Key = held[len(r.Value):]
		}
		tally.add(r)
		mark := tally.mark()
		if l.in.advance(); l.in.atEnd() {
			mark |= markEnded
		}
		var m rawMessage
		if m, err = l.message(ctx, target, r); err == nil {
			_, err = p.EnqueueNumbered(ctx, int64(mark), m)
		}
		err = l.sent(r, err)
	}
	return resumed, l.finish(p, err)
}

// resume moves the input to the first record to load. It returns which load of the file
// this is, and the tally of the records before.
func (l *loader) resume(ctx context.Context, target *loadTarget) (n int, tally loadTally, err error) {
	loads, last, err := lastLoad(target, l.in.name)
	if err != nil || loads == 0 || l.again && last.ended() {
		return loads + 1, tally, err
	}
	stop := l.progress(func() string { return "Checking what was loaded before: " + l.in.share() })
	for ; l.in.err == nil && tally.count < last.count(); l.in.advance() {
		tally.add(l.in.record)
	}
	stop()
	switch same := tally.mark() == last&^markEnded; {
	case ctx.Err() != nil:
		return 0, tally, ctx.Err()
	case l.again && (!same || l.in.atEnd()):
		return loads + 1, loadTally{}, l.in.start(ctx)
	case tally.count < last.count() && !l.in.atEnd():
		return 0, tally, l.in.err
	case !same:
		return 0, tally, fmt.Errorf("%s has %s from a file of this name, and this one does not begin with the same\n"+
			"To carry on, put back that part of the file, and use the same options. To load all of this one as well, add --again",
			l.topic, counted(last.count(), "record"))
	case l.again: // the command that was interrupted had it too
		l.say("The last load of %s was not finished, so this run finishes it.", l.in.name)
	}
	if !l.in.atEnd() {
		l.say("Carrying on after the %s of %s that %s already has.", counted(tally.count, "record"), l.in.name, l.topic)
	}
	return loads, tally, nil
}
