//go:build linux

package mirror

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/interop/internal/child"
)

var command string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "streambed")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	command = filepath.Join(dir, "streambed")
	if said, err := child.Command("go", "build", "-C", "../..", "-o", command, "./cmd/streambed").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, said)
	}
	m.Run()
	return nil
}

// start runs the command on a directory. Spaces separate the arguments.
func start(t *testing.T, dir, args string) *child.Process {
	t.Helper()
	return child.Start(t, command, append(strings.Fields(args), "--dir", dir)...)
}

func run(t *testing.T, dir, args string) {
	t.Helper()
	if status := start(t, dir, args).Wait(t); status != 0 {
		t.Fatalf("%s: exit status %d", args, status)
	}
}

// refused wants the command to fail, and to say why.
func refused(t *testing.T, dir, args, why string) {
	t.Helper()
	p := start(t, dir, args)
	if status := p.Wait(t); status != 1 || !strings.Contains(p.Output(), why) {
		t.Fatalf("%s: exit status %d; want 1, and %q", args, status, why)
	}
}

// with opens a directory that no command is using.
func with(t *testing.T, dir string, use func(*streambed.DB)) {
	t.Helper()
	db, err := streambed.Open(dir, nil)
	expect.OK(t, err)
	defer func() { expect.OK(t, db.Close()) }()
	use(db)
}

type message = streambed.Message[[]byte, []byte]

func raw(name string) streambed.Topic[[]byte, []byte] {
	return streambed.Topic[[]byte, []byte]{Name: name}
}

func write(t *testing.T, db *streambed.DB, topic string, messages ...message) {
	t.Helper()
	testdb.Write(t, db, raw(topic), messages...)
}

// A record is where one is, and all that it holds.
type record struct {
	offset  int64
	content string
}

// records has a topic's records, by partition.
type records map[int32][]record

func (all records) add(r *kgo.Record) {
	show := func(b []byte) string {
		switch {
		case b == nil:
			return "null"
		case len(b) > 20:
			return fmt.Sprintf("(%d bytes, CRC %x)", len(b), crc32.ChecksumIEEE(b))
		}
		return fmt.Sprintf("%q", b)
	}
	content := fmt.Sprint(r.Timestamp.UnixMilli(), " ", show(r.Key), " ", show(r.Value))
	for _, h := range r.Headers {
		content += fmt.Sprintf(" %q=%s", h.Key, show(h.Value))
	}
	all[r.Partition] = append(all[r.Partition], record{r.Offset, content})
}

func (all records) count() (n int) {
	for _, partition := range all {
		n += len(partition)
	}
	return n
}

// stored reads a topic from a directory.
func stored(t *testing.T, dir, topic string) records {
	t.Helper()
	orNull := func(b []byte, null bool) []byte {
		if null {
			return nil
		}
		return append([]byte{}, b...)
	}
	all := records{}
	with(t, dir, func(db *streambed.DB) {
		info, err := db.DescribeTopic(topic)
		expect.OK(t, err)
		for p, bounds := range info.Partitions {
			for r, err := range raw(topic).Scan(t.Context(), db, streambed.Position{Partition: p, Offset: bounds.Start}) {
				expect.OK(t, err)
				as := &kgo.Record{
					Partition: int32(p), Offset: r.Offset, Timestamp: r.Time, Key: orNull(r.Key, r.NoKey), Value: orNull(r.Value, r.Tombstone),
				}
				for _, h := range r.Headers {
					as.Headers = append(as.Headers, kgo.RecordHeader(h))
				}
				all.add(as)
			}
		}
	})
	return all
}

// served reads a topic from a broker, up to its present end.
func served(t *testing.T, addr, topic string, isolation kgo.IsolationLevel) records {
	t.Helper()
	ctx := deadline(t)
	client := connect(t, addr, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer client.Close()
	listed, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	expect.OK(t, err)
	expect.OK(t, listed.Error())
	ends, all := map[int32]int64{}, records{}
	for p, end := range listed[topic] {
		if end.Offset > 0 {
			ends[p] = end.Offset
		}
	}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		expect.OK(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				all.add(r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return all
}

func sameContent(a, b record) bool { return a.content == b.content }

func identical(a, b record) bool { return a == b }

func compare(t *testing.T, got, want records, same func(a, b record) bool) {
	t.Helper()
	for p := range want {
		for i := range min(len(got[p]), len(want[p])) {
			if !same(got[p][i], want[p][i]) {
				t.Fatalf("record %d of partition %d is %v, want %v", i, p, got[p][i], want[p][i])
			}
		}
		if len(got[p]) != len(want[p]) {
			t.Fatalf("partition %d has %d records, want %d", p, len(got[p]), len(want[p]))
		}
	}
	if got.count() != want.count() || want.count() == 0 {
		t.Fatalf("got %d records, want %d, and some", got.count(), want.count())
	}
}

func connect(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	expect.OK(t, err)
	t.Cleanup(client.Close)
	return client
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), child.Patience)
	t.Cleanup(cancel)
	return ctx
}

func await(t *testing.T, event <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-event:
	case <-deadline(t).Done():
		t.Fatalf("waited in vain until %s", what)
	}
}
