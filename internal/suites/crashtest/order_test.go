package crashtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// This file has the checks of the one order. That a record keeps its Seq is part of the audit.

func bySeq(a, b record) int { return a.Seq.Compare(b.Seq) }

// inOrder returns the records of some topics, sorted by the Seqs that scans gave them.
func (s *survey) inOrder(topics ...topic) (all []record) {
	for _, t := range topics {
		all = append(all, s.all(t)...)
	}
	slices.SortFunc(all, bySeq)
	return all
}

// checkOrder checks that ReadAll agrees with the scans, and with the order of the writers' calls.
func (s *survey) checkOrder(ctx context.Context, db *streambed.DB) error {
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
	}
	got, err := testdb.Collect(db.ReadAll(ctx, streambed.Seq{}, names...))
	if err != nil {
		return err
	}
	want := s.inOrder(topics...)
	if len(got) != len(want) {
		return fmt.Errorf("ReadAll gave %d records, and the scans %d", len(got), len(want))
	}
	for i, r := range want {
		if got[i].Seq != r.Seq || got[i].Topic != r.Topic || got[i].Position != r.Position || i > 0 && r.Seq == want[i-1].Seq {
			return fmt.Errorf("ReadAll gave %s at %v with the Seq %v, in the place of %s at %v with %v",
				got[i].Topic, got[i].Position, got[i].Seq, r.Topic, r.Position, r.Seq)
		}
	}
	return errors.Join(checkEventOrder(s.inOrder(events)), checkTransferOrder(s.inOrder(transfers, accounts)))
}

// checkEventOrder checks that each writer's events are in order, across the partitions.
func checkEventOrder(ordered []record) error {
	next := map[string]int64{}
	for _, r := range ordered {
		writer, digits, _ := strings.Cut(eventID(r.Key, r.Value), ":")
		if number(digits) != next[writer] {
			return fmt.Errorf("the one order has record %s of %s where %d is due", digits, writer, next[writer])
		}
		next[writer]++
	}
	return nil
}

// checkTransferOrder checks that each transaction wrote its transfer, then the payer's balance,
// and then the payee's.
func checkTransferOrder(ordered []record) error {
	for written := range slices.Chunk(ordered, 3) {
		transfer := written[0]
		payee, _, _ := strings.Cut(transfer.Value, " ")
		var got []string
		for _, r := range written {
			got = append(got, fmt.Sprint(r.Seq.Commit, " ", r.Topic, " ", r.Key))
		}
		want := []string{
			fmt.Sprint(transfer.Seq.Commit, " transfers ", transfer.Key),
			fmt.Sprint(transfer.Seq.Commit, " accounts ", transfer.Key),
			fmt.Sprint(transfer.Seq.Commit, " accounts ", payee),
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the one order has a transaction as %q, want %q", got, want)
		}
	}
	return nil
}

func isSeenEvent(f fact) bool {
	return !f.Seq.IsZero() && strings.HasPrefix(f.Name, "the end of "+events.Name+"/")
}

// checkResuming resumes from the Seqs of events that readers have seen in any life. Nothing
// removes an event, so one that is not there was lost by a Buffered crash or is newer than a
// backup. Its Seq must be refused, also after its commit's number has been given out again.
func (l *ledger) checkResuming(ctx context.Context, db *streambed.DB, s *survey) error {
	const keptEvery = 32 // resuming from a kept Seq takes reads, so only some are tried
	ordered := s.inOrder(events)
	for i, f := range l.seenEvents {
		at, kept := slices.BinarySearchFunc(ordered, record{Seq: f.Seq}, bySeq)
		isNewest := at == len(ordered)-1
		if kept && i%keptEvery != 0 && !isNewest {
			continue
		}
		next, err := seqAfter(ctx, db, f.Seq)
		switch {
		case !kept && !errors.Is(err, streambed.ErrConflict):
			return fmt.Errorf("the event with the Seq %v is lost, but resuming from it gave %v and %w", f.Seq, next, err)
		case !kept: // and it was refused
		case err != nil:
			return fmt.Errorf("resuming from the Seq %v of an event that is there: %w", f.Seq, err)
		case isNewest && !next.IsZero() || !isNewest && next != ordered[at+1].Seq:
			return fmt.Errorf("resuming from the Seq %v gave %v, which is not the next event's", f.Seq, next)
		}
	}
	return nil
}

// seqAfter returns the Seq of the first event after one, or zero if there is none.
func seqAfter(ctx context.Context, db *streambed.DB, after streambed.Seq) (streambed.Seq, error) {
	for r, err := range db.ReadAll(ctx, after, events.Name) {
		return r.Seq, err
	}
	return streambed.Seq{}, nil
}
