package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/streambed/streambed/cmd/streambed/internal/load"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/internal/doors/remote"
)

const (
	// maxBatchBytes is the size at which a batch takes no more rows.
	maxBatchBytes = 2 << 20
	// rowBytes is about what a row or a header takes in memory, beside its data.
	rowBytes = 128
)

// A loadWriter commits a load's records in batches. One batch is being committed while the next
// fills, and that one is sent as soon as the first is done. So no record waits for another to be read.
type loadWriter struct {
	// commit writes one batch. Only one call of it runs at a time.
	commit func([]command.Row) (command.Appended, error)
	// onFailure is called when a batch has failed.
	onFailure func()

	mu struct {
		sync.Mutex
		changed   sync.Cond // filling has been emptied, or sending has ended
		filling   loadBatch
		sending   bool  // a goroutine is in sendAll
		committed int64 // records
		err       error // of the batch that failed; none is sent after it
	}
	spare loadBatch // for the goroutine in sendAll
}

// A loadBatch is rows, with the lines that they came from.
type loadBatch struct {
	rows  []command.Row
	lines []int
	data  []byte // holds the rows' keys and values
	size  int
}

// newWriter returns a writer for the target. With a producer's name, it commits each row's number
// too, and after is the latest number that the name has.
func (t *loadTarget) newWriter(ctx context.Context, producer string, after loadMark) *loadWriter {
	ctx = pastInterruption(ctx, t.service) // what was read before an interruption is still loaded
	batch := command.Batch{Topic: t.topic, Codecs: command.Codecs(t.codecs), Producer: producer, After: int64(after)}
	w := &loadWriter{onFailure: func() {}}
	w.mu.changed.L = &w.mu
	w.commit = func(rows []command.Row) (command.Appended, error) {
		batch.Rows = rows
		appended, err := command.Append.Call(ctx, conn(t.service), batch)
		if errors.Is(err, context.Canceled) {
			err = fmt.Errorf("%w, and %w from the program that has the database open", err, remote.ErrNoAnswer)
		}
		batch.After = rows[len(rows)-1].Number
		return appended, err
	}
	return w
}

// add takes a message, and copies its key and value. It blocks while the batch is full. If it
// fails, the error is that of an earlier record.
func (w *loadWriter) add(m *rawMessage, line int, mark loadMark) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.mu.filling.size >= maxBatchBytes && w.mu.err == nil {
		w.mu.changed.Wait()
	}
	if w.mu.err != nil {
		return w.mu.err
	}
	w.mu.filling.add(m, line, mark)
	if !w.mu.sending {
		w.mu.sending = true
		go w.sendAll()
	}
	return nil
}

// flush waits until all that was added is committed, and returns how many records have been.
func (w *loadWriter) flush() (committed int64, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.mu.sending {
		w.mu.changed.Wait()
	}
	return w.mu.committed, w.mu.err
}

// sendAll commits batches until none is waiting, or one fails.
func (w *loadWriter) sendAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.mu.filling.rows) > 0 && w.mu.err == nil {
		w.spare.reset()
		w.spare, w.mu.filling = w.mu.filling, w.spare
		w.mu.changed.Broadcast()

		w.mu.Unlock()
		appended, err := w.commit(w.spare.rows)
		w.mu.Lock()

		w.mu.committed += int64(appended.Rows)
		if err != nil {
			w.mu.err = w.spare.explain(appended, err)
			w.onFailure()
		}
	}
	w.mu.sending = false
	w.mu.changed.Broadcast()
}

func (b *loadBatch) add(m *rawMessage, line int, mark loadMark) {
	row := command.Row{Time: m.Time, Headers: m.Headers, Partition: command.AnyPartition, Number: int64(mark)}
	if !m.NoKey {
		row.Key = b.keep(m.Key)
	}
	if !m.Tombstone {
		row.Value = b.keep(m.Value)
	}
	if partition, chosen := m.To.Get(); chosen {
		row.Partition = partition
	}
	b.rows = append(b.rows, row)
	b.lines = append(b.lines, line)
	b.size += rowBytes + len(row.Key) + len(row.Value)
	for _, h := range m.Headers {
		b.size += rowBytes + len(h.Key) + len(h.Value)
	}
}

// keep returns a copy of data that is not nil, and lasts until the batch is reset.
func (b *loadBatch) keep(data []byte) []byte {
	if len(data) == 0 {
		return []byte{}
	}
	b.data = append(b.data, data...)
	return b.data[len(b.data)-len(data):]
}

func (b *loadBatch) reset() { *b = loadBatch{rows: b.rows[:0], lines: b.lines[:0], data: b.data[:0]} }

// inLoadWords rewords the producer's refusals of a record.
var inLoadWords = strings.NewReplacer(
	" (message 0 of the batch)", "",
	"leave Message.To unset", "load into a topic with as many partitions as the old one, or give --repartition",
)

// explain adds to the error of a batch which of its records it concerns.
func (b *loadBatch) explain(appended command.Appended, err error) error {
	switch {
	case appended.Refused:
		return &load.Error{Line: b.lines[appended.Rows], Err: errors.New(inLoadWords.Replace(err.Error()))}
	case errors.Is(err, remote.ErrNoAnswer):
		return fmt.Errorf("%w\nUp to %s from line %d on may have been loaded too", err, counted(len(b.rows), "record"), b.lines[0])
	}
	return err
}
