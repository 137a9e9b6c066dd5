package crashtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/partition"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
)

// settle checks what a life left at a site, and enters the life's promises.
func (l *ledger) settle(ctx context.Context, at site, p plan, facts []fact) error {
	if err := l.checkBackup(ctx, at, p, facts); err != nil {
		return fmt.Errorf("in the backup: %w", err)
	}
	l.enter(facts, promised(p, facts))
	return l.check(ctx, at, at.database(), facts)
}

// checkBackup lets one that was not acknowledged refuse to open, or be missing.
func (l *ledger) checkBackup(ctx context.Context, at site, p plan, facts []fact) error {
	if !p.Backup {
		return nil
	}
	l = l.clone()
	if i := slices.IndexFunc(facts, func(f fact) bool { return f.Kind == backedUp }); i >= 0 {
		l.enter(facts, facts[i].Follows)
		return l.check(ctx, at, at.backup(p), nil)
	}
	db, err := at.open(at.backup(p), store.Options{ReadOnly: true})
	if errors.Is(err, streambed.ErrNotFound) || errors.Is(err, streambed.ErrFormat) {
		return nil
	} else if err != nil {
		return err
	}
	begun := slices.Index(facts, fact{Kind: entered, Name: backingUp})
	l.enter(facts, begun)
	return cmp.Or(db.Close(), l.check(ctx, at, at.backup(p), nil))
}

// check opens a database and checks all of it. The latest facts are those of the
// life that has just ended, which in buffered mode need hold only up to some point.
func (l *ledger) check(ctx context.Context, at site, dir string, latest []fact) (err error) {
	var logged damageLog
	db, err := at.open(dir, store.Options{
		Logger: slog.New(slog.NewTextHandler(&logged, nil)),
		Clock:  streambedtest.NewClock(time.Unix(l.limits[clockLevel], 0)), MemtableBytes: 1 << 20,
	})
	if err != nil {
		return fmt.Errorf("opening again: %w", err)
	}
	defer func() { err = errors.Join(err, db.Close(), logged.err) }()
	access.Engine(db).Cleaner().Stop() // so that the log stands still
	s, err := takeSurvey(ctx, db)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.checkOffsets(), s.checkEvents(db), s.checkCopies(), s.checkAccounts(), s.checkProfiles(),
		s.checkOutputs(), s.checkIndexes(ctx, db), l.audit(s), s.checkOrder(ctx, db), l.checkResuming(ctx, db, s),
		s.checkAwaiting(db), l.checkDeliveries(ctx, db, s)); err != nil {
		return err
	}
	prefix := &ledger{owed: map[fact]bool{}, limits: l.limits}
	prefix.enter(latest, implied(latest, s))
	if err := prefix.audit(s); err != nil {
		return fmt.Errorf("a later commit survived, yet %w", err)
	}
	return cmp.Or(db.Verify(ctx), s.checkTables(ctx, db))
}

// A damageLog keeps a log line that speaks of damage. Open only logs that the history of the clock
// or the cleaner's progress cannot be read, and no crash may leave them so.
type damageLog struct{ err error }

// Write is called under the lock of the log's handler.
func (d *damageLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("damaged")) {
		d.err = fmt.Errorf("the database logged: %s", line)
	}
	return len(line), nil
}

// checkOffsets checks that a topic has no gaps, unless it is compacted.
func (s *survey) checkOffsets() error {
	for _, t := range topics {
		for p, records := range s.records[t.Name] {
			from := s.levels[oldestOf(t.Name)]
			end := s.bounds[t.Name][p].End
			if !t.Config.Compact && int64(len(records)) != end-from {
				return fmt.Errorf("%s/%d has %d records from offset %d to %d", t.Name, p, len(records), from, end)
			}
		}
	}
	return nil
}

// checkEvents checks that each writer has left its first records, whole, once and
// in order.
func (s *survey) checkEvents(db *streambed.DB) error {
	numbers := map[string][]int64{}
	for p, records := range s.records[events.Name] {
		next := map[string]int64{}
		for _, r := range records {
			writer, digits, _ := strings.Cut(eventID(r.Key, r.Value), ":")
			n := number(digits)
			if want := event(writer, n); r.Key != want.Key || r.Value != want.Value || !r.Time.Equal(want.Time) {
				return fmt.Errorf("events/%d has %s at offset %d, which nobody sent", p, digest(r.Message), r.Offset)
			}
			if n < next[writer] {
				return fmt.Errorf("events/%d has record %d of %s again or out of order, at offset %d", p, n, writer, r.Offset)
			}
			next[writer] = n + 1
			numbers[writer] = append(numbers[writer], n)
		}
	}
	for writer, sent := range numbers {
		if last := slices.Max(sent); last+1 != int64(len(sent)) {
			return fmt.Errorf("events has only %d of the first %d records of %s", len(sent), last+1, writer)
		}
		if strings.HasPrefix(writer, batcher) && len(sent)%batchRecords != 0 {
			return fmt.Errorf("events has a part of a batch of %s", writer)
		}
	}
	p, err := producer.New(db, events, &producer.Options{Name: numberer})
	if err != nil {
		return err
	}
	sequence, err := p.Sequence()
	if n := len(numbers[numberer]); err == nil && sequence != int64(n) {
		err = fmt.Errorf("the named producer's sequence is %d, but events has %d of its records", sequence, n)
	}
	return errors.Join(err, p.Close())
}

func (s *survey) checkCopies() error {
	return same("copies, against the group's offsets", countRecords(s.all(copies)), countRecords(s.consumed(copyGroup, events)))
}

func countRecords(records []record) map[string]int {
	counts := map[string]int{}
	for _, r := range records {
		counts[digest(r.Message)]++
	}
	return counts
}

// checkAccounts replays the transfers, which are in the order of their commits.
func (s *survey) checkAccounts() error {
	got := map[string]string{}
	want := map[string]string{}
	balances := map[string]int64{}
	for _, r := range s.all(accounts) {
		got[r.Key] += r.Value + " "
	}
	for _, r := range s.all(transfers) {
		to, amount, _ := strings.Cut(r.Value, " ")
		for key, change := range map[string]int64{r.Key: -number(amount), to: number(amount)} {
			balances[key] += change
			want[key] += fmt.Sprint(balances[key], " ")
		}
	}
	for key := range want {
		got[key], want[key] = withoutCommonWords(got[key], want[key])
	}
	return same("the last balances, against the transfers", got, want)
}

func withoutCommonWords(a, b string) (_, _ string) {
	x := strings.Fields(a)
	y := strings.Fields(b)
	for len(x) > 0 && len(y) > 0 && x[0] == y[0] {
		x = x[1:]
		y = y[1:]
	}
	return strings.Join(x, " "), strings.Join(y, " ")
}

// checkProfiles compares what compaction left with all that was written.
func (s *survey) checkProfiles() error {
	bounds := s.bounds[profiles.Name]
	written := make([][]record, len(bounds))
	for n := range sumOfEnds(bounds) {
		m := profile(n)
		p := partition.Hash([]byte(m.Key), len(bounds))
		written[p] = append(written[p], record{Message: m})
	}
	for _, r := range s.all(profiles) {
		if all := written[r.Partition]; r.Offset >= int64(len(all)) || digest(r.Message) != digest(all[r.Offset].Message) {
			return fmt.Errorf("profiles/%d has %s at offset %d, where it was not written", r.Partition, digest(r.Message), r.Offset)
		}
	}
	return same("profiles, as a table", tableOf(s.all(profiles)), tableOf(slices.Concat(written...)))
}

func sumOfEnds(partitions []streambed.PartitionInfo) (n int64) {
	for _, p := range partitions {
		n += p.End
	}
	return n
}

func (s *survey) checkIndexes(ctx context.Context, db *streambed.DB) error {
	for _, t := range topics {
		if !t.Config.IndexKeys {
			continue
		}
		offsets := map[string][]int64{}
		for n := range users {
			offsets[user(n)] = nil
		}
		for _, r := range s.all(t) {
			offsets[r.Key] = append(offsets[r.Key], r.Offset)
		}
		for key, want := range offsets {
			var got []int64
			for r, err := range t.History(ctx, db, key) {
				if err != nil {
					return err
				}
				got = append(got, r.Offset)
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("the index of %s has %s at %v, and the log at %v", t.Name, key, got, want)
			}
		}
	}
	return nil
}
