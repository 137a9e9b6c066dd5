//go:build linux

package exactlyonce

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
)

var (
	//go:embed testdata/Counts.java
	countsSource string
	//go:embed testdata/FlinkCopy.java
	flinkSource string
	//go:embed testdata/flink.xml
	flinkPOM string
)

// The group notices a dead worker sooner than by default.
const (
	sessionTimeout    = 1500 * time.Millisecond
	heartbeatInterval = 200 * time.Millisecond
)

// longTransaction outlasts every wait, so that no timeout can make up for a missing abort.
const longTransaction = 10 * time.Minute

func TestLoops(t *testing.T) {
	t.Parallel()
	faults := []fault{killServer, killServer, killServerInTransaction, killWorker, killBoth, zombieReplaced, zombieEvicted}
	if *long {
		faults = append(faults, killServer, killServer, killWorker, killWorkerInTransaction)
	}
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run("franz-go/"+protocol, func(t *testing.T) {
			t.Parallel()
			exactlyOnce(t, franz(protocol), faults...)
		})
		t.Run("confluent-kafka/"+protocol, func(t *testing.T) {
			t.Parallel()
			exactlyOnce(t, confluent(protocol, "exactly-once"), append(slices.Clip(faults), freezeWithOffsetsPending)...)
		})
	}
}

func TestKafkaStreams(t *testing.T) {
	t.Parallel()
	faults := []fault{killServer, killServerInTransaction, killWorkerInTransaction}
	if *long {
		faults = append(faults, killServer, killServer, killWorker, killBoth, zombieEvicted)
	}
	exactlyOnce(t, kafkaStreams(t, "exactly_once_v2"), faults...)
}

// TestFlink tries both ways in which the sink names its transactions, and finds those to abort.
func TestFlink(t *testing.T) {
	onlyIfLong(t)
	for _, naming := range []string{"INCREMENTING", "POOLING"} {
		t.Run(naming, func(t *testing.T) {
			exactlyOnce(t, flink(t, naming), killServer, killServer, killServerInTransaction, killBoth, killBothAfterPreCommit)
		})
	}
}

// TestAtLeastOnceFails shows that it is the transactions that pass the other tests.
func TestAtLeastOnceFails(t *testing.T) {
	t.Parallel()
	repeats := func(t *testing.T, app application) {
		tr := startTrial(t, app)
		w := tr.pick()
		tr.hold(w)
		tr.restartWorker(w)
		err := tr.finish()
		expect.Error(t, err, errNotOnce)
		t.Log(err)
	}
	t.Run("confluent-kafka", func(t *testing.T) { repeats(t, confluent("classic", "at-least-once")) })
	t.Run("Kafka Streams", func(t *testing.T) {
		onlyIfLong(t)
		repeats(t, kafkaStreams(t, "at_least_once"))
	})
}

func franz(protocol string) application {
	return loop(protocol, func(s *server, id string) *child.Process {
		self, err := os.Executable()
		expect.OK(s.t, err)
		return child.Start(s.t, self, "loop", s.addr, id, protocol)
	})
}

func confluent(protocol, guarantee string) application {
	return loop(protocol, func(s *server, id string) *child.Process {
		cache, err := os.UserCacheDir()
		expect.OK(s.t, err)
		python := filepath.Join(cache, "streambed", "interop-python", "bin", "python")
		if _, err := os.Stat(python); err != nil {
			s.t.Fatalf("%v; run interop/install.sh", err)
		}
		return child.Start(s.t, python, "-u", filepath.Join("testdata", "loop.py"), s.addr, id, protocol, guarantee)
	})
}

func loop(protocol string, start func(*server, string) *child.Process) application {
	return application{outputs: []string{copies}, protocol: protocol, workers: 2, start: start}
}

func kafkaStreams(t *testing.T, guarantee string) application {
	state := t.TempDir()
	return application{
		outputs: []string{copies, counts, windows}, repartition: group + "-words-repartition", protocol: "classic", workers: 1,
		start: func(s *server, id string) *child.Process {
			return jvm.Start(t, countsSource, "Counts", s.addr, filepath.Join(state, id), guarantee)
		},
	}
}

func flink(t *testing.T, naming string) application {
	checkpoints := t.TempDir()
	return application{
		outputs: []string{copies}, workers: 1,
		start: func(s *server, _ string) *child.Process {
			return jvm.StartWith(t, flinkPOM, flinkSource, "FlinkCopy", s.addr, checkpoints, naming)
		},
	}
}
