package crashtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

const runningFixture = "testdata/format1-running"

// finishServices runs the services on the rest of their input, closes every window, and
// returns all their rows and all the results that they ever gave.
func finishServices(t *testing.T, db *streambed.DB, rest string) (lines []string) {
	var running []*twin
	for i := range services {
		a, err := startService(t.Context(), db, i, false, nil)
		expect.OK(t, err)
		running = append(running, a)
	}
	for line := range strings.Lines(rest) {
		expect.OK(t, running[0].write(t.Context(), db, line))
	}
	for _, a := range running {
		expect.OK(t, a.AdvanceTo(t.Context(), atSecond(1000)))
		lines = append(lines, a.rows(t)...)
		for _, step := range a.Stats().Steps {
			expect.Equal(t, step.Late, 0, step.Name)
		}
		expect.OK(t, a.Close())
	}
	return slices.Concat(lines, running[0].sortedResults(t, db), relayedInOrder(t, db, running[0]))
}

// relayedInOrder numbers each key's updates at the end of the relay. What is handed on must not pass what was left unread.
func relayedInOrder(t *testing.T, db *streambed.DB, a *twin) (lines []string) {
	updates := map[string]int{}
	for r, err := range a.results().ScanAll(t.Context(), db) {
		expect.OK(t, err)
		if strings.HasPrefix(r.Key, "latest ") {
			updates[r.Key]++
			lines = append(lines, fmt.Sprint("update ", updates[r.Key], " of ", r.Key, " ", r.Value))
		}
	}
	return lines
}

// withoutUpgrade returns what the services give if this version runs them from the beginning.
func withoutUpgrade(t *testing.T) []string {
	db := openTwins(t, disktest.New())
	expect.OK(t, createServiceTopics(t.Context(), db))
	settled, stopping, backlog, later := serviceInput()
	return finishServices(t, db, settled+stopping+backlog+later)
}

// expectLines names the lines that there are too few or too many of.
func expectLines(t *testing.T, got, want []string, where string) {
	t.Helper()
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	var wrong []string
	for line, n := range surplus {
		if n != 0 {
			wrong = append(wrong, fmt.Sprintf("%s: %+d", line, n))
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 {
		t.Fatalf("%s: of %d lines, these come too often or too seldom:\n%s", where, len(want), strings.Join(wrong, "\n"))
	}
}

func TestAnUpgradeChangesNoResult(t *testing.T) {
	want := withoutUpgrade(t)
	_, _, _, later := serviceInput()
	expectLines(t, finishServices(t, openTwins(t, diskOf(t, runningFixture)), later), want, "without a power cut")

	for seed := *firstSeed; seed < *firstSeed+uint64(1+*crashes/40); seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		disk := diskOf(t, runningFixture)
		for i := range services {
			for cut := true; cut; {
				clock := streambedtest.NewClock(twinsClock)
				disk, cut = cutWork(t, disk, clock, random.IntN(24), random, func(ctx context.Context, db *streambed.DB) error {
					a, err := startService(ctx, db, i, false, &streams.Options{MaxRoundRecords: 1})
					if err != nil {
						return err
					}
					return a.CatchUp(ctx)
				})
			}
		}
		expectLines(t, finishServices(t, openTwins(t, disk), later), want, fmt.Sprint("seed ", seed))
	}
}

func TestTheFirstReleaseLeftItsServicesInTheMiddle(t *testing.T) {
	db := openTwins(t, diskOf(t, runningFixture))
	groups, err := db.Groups()
	expect.OK(t, err)
	var unread []string
	for _, g := range groups {
		for _, p := range g.Partitions {
			if p.Committed < p.End {
				unread = append(unread, g.Name+" "+strings.TrimPrefix(p.Topic, "msgpack."))
			}
		}
	}
	slices.Sort(unread)
	expect.Equal(t, slices.Compact(unread),
		[]string{"finals clicks", "finals prices", "finals views", "relay latest", "relay orders", "relay relayed", "split people"})

	results := strings.Join((&twin{keys: codec.Msgpack[string]()}).sortedResults(t, db), "\n")
	if table, stream := strings.Count(results, "\npeople "), strings.Count(results, "\nsplit-trail "); table <= stream {
		t.Errorf("the table has taken %d people, so it is not ahead of the stream, which has taken %d", table, stream)
	}
}
