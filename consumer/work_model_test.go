package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/internal/ground/expect"
)

const modelAttempts = 3

// A modelJob is a record, with what its handler is to do.
type modelJob struct {
	value     string
	position  streambed.Position
	failures  int // how many attempts fail
	conflicts int // how many calls meet a conflict first
	takes     time.Duration
	failed    int
}

// A workModel knows which records of each key are not done, and checks every call against that.
type workModel struct {
	t      *testing.T
	db     *streambed.DB
	random *rand.Rand

	mu          sync.Mutex
	pending     map[string][]*modelJob
	running     map[string]bool
	done, dead  map[string][]string
	sent        int
	concurrency int
}

func (m *workModel) handle(ctx context.Context, _ *streambed.Tx, r textRecord) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	queue := m.pending[r.Key]
	if len(queue) == 0 || queue[0].value != r.Value || m.running[r.Key] || len(m.running) == m.concurrency {
		m.t.Errorf("%s runs out of turn, beside %v", r.Value, m.running)
		return nil
	}
	job := queue[0]
	if got := consumer.Attempt(ctx); got != job.failed+1 {
		m.t.Errorf("%s is at attempt %d after %d failures", r.Value, got, job.failed)
	}
	m.running[r.Key] = true
	m.mu.Unlock()
	select {
	case <-time.After(job.takes):
	case <-ctx.Done():
	}
	m.mu.Lock()
	delete(m.running, r.Key)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return m.finish(r.Key, job)
}

// finish returns a job's outcome. The job may have been removed while it ran.
func (m *workModel) finish(key string, job *modelJob) error {
	isPresent := len(m.pending[key]) > 0 && m.pending[key][0] == job
	var err error
	switch {
	case job.conflicts > 0:
		job.conflicts--
		return streambed.ErrConflict
	case job.failed == job.failures:
		if isPresent {
			m.done[key] = append(m.done[key], job.value)
		}
	case job.failed+1 < modelAttempts:
		job.failed++
		return errDown
	default:
		err = errDown
		if isPresent {
			m.dead[key] = append(m.dead[key], job.value)
		}
	}
	if isPresent {
		m.pending[key] = m.pending[key][1:]
	}
	return err
}

// send writes some records, at times more of one key than a worker keeps in memory.
func (m *workModel) send() {
	count, keys := 1+m.random.IntN(20), 12
	if m.random.IntN(12) == 0 {
		count, keys = 300, 1
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	positions := map[*modelJob]*streambed.Position{}
	expect.OK(m.t, m.db.Update(m.t.Context(), func(tx *streambed.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			m.sent++
			key := fmt.Sprint("k", m.random.IntN(keys))
			job := &modelJob{value: fmt.Sprint(key, "-", m.sent)}
			if m.random.IntN(count) < 6 {
				job.failures = m.random.IntN(modelAttempts + 1)
				job.conflicts = m.random.IntN(2)
				job.takes = time.Duration(m.random.IntN(2000)) * time.Millisecond
			}
			m.pending[key] = append(m.pending[key], job)
			positions[job], err = events(0).Write(tx, message{Key: key, Value: job.value})
		}
		return err
	}))
	for job, position := range positions {
		job.position = *position
	}
}

// trim removes the oldest pending record of a key, with all before it in its partition.
func (m *workModel) trim(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.pending[key]) == 0 {
		return
	}
	before := m.pending[key][0].position
	before.Offset++
	for key, queue := range m.pending {
		m.pending[key] = slices.DeleteFunc(queue, func(j *modelJob) bool {
			return j.position.Partition == before.Partition && j.position.Offset < before.Offset
		})
	}
	expect.OK(m.t, m.db.Trim(m.t.Context(), "events", before))
}

func (m *workModel) start() *testWorker {
	m.mu.Lock()
	m.concurrency = 1 + m.random.IntN(6)
	m.mu.Unlock()
	opts := &consumer.WorkOptions{Concurrency: m.concurrency, MaxAttempts: modelAttempts, Backoff: every(3 * time.Second)}
	return startWork(m.t, m.db, opts, m.handle)
}

// checkFigures allows for a record that was trimmed while it ran.
func (m *workModel) checkFigures() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var pending, dead int64
	for key := range m.pending {
		pending += int64(len(m.pending[key]))
		dead += int64(len(m.dead[key]))
	}
	s := describe(m.t, m.db).Work
	open := s.Waiting + s.Running + s.Retrying
	if s.Running != int64(len(m.running)) || s.Dead != dead || open < pending || open > pending+s.Running {
		m.t.Errorf("the figures are %+v, with %d pending, %d running and %d dead", s, pending, len(m.running), dead)
	}
}

func (m *workModel) wantByKey(topic textTopic, want map[string][]string) {
	got := map[string][]string{}
	for _, r := range recordsOf(m.t, m.db, topic) {
		got[r.Key] = append(got[r.Key], r.Value)
	}
	expect.Equal(m.t, got, want, topic.Name)
}

func (m *workModel) play() {
	m.send()
	w := m.start()
	for partitions, step := 1, 0; step < 40; step++ {
		switch m.random.IntN(10) {
		case 0:
			w.stop()
			m.checkFigures()
			w = m.start()
		case 1:
			partitions++
			expect.OK(m.t, m.db.AddPartitions(m.t.Context(), "events", partitions))
		case 2:
			m.trim(fmt.Sprint("k", m.random.IntN(4)))
		case 3, 4, 5:
			m.send()
		default:
			time.Sleep(time.Duration(m.random.IntN(4000)) * time.Millisecond)
		}
		synctest.Wait()
		m.checkFigures()
	}
	time.Sleep(time.Hour)
	w.stop()
	m.checkFigures()
	expect.Equal(m.t, describe(m.t, m.db).Lag(), 0, "the lag")
	expect.OK(m.t, m.db.Verify(m.t.Context()))
	m.wantByKey(results, m.done)
	m.wantByKey(letters, m.dead)
}

func TestWorkAgainstAModel(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T, db *streambed.DB) {
				m := &workModel{
					t: t, db: db, random: rand.New(rand.NewPCG(seed, 0)), running: map[string]bool{},
					pending: map[string][]*modelJob{}, done: map[string][]string{}, dead: map[string][]string{},
				}
				m.play()
			})
		})
	}
}
