//go:build linux

package java

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
	"github.com/streambed/streambed/kafka/kafkatest"
)

//go:embed testdata/Connect.java
var connectSource string

const (
	workerSettings = `
bootstrap.servers=%s
offset.storage.file.filename=%s
listeners=http://127.0.0.1:0
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
plugin.discovery=service_load
`
	sourceSettings = `
name=source
connector.class=Connect$Source
file=%s
topic=lines
topic.creation.default.partitions=1
topic.creation.default.replication.factor=-1
`
	sinkSettings = `
name=sink
connector.class=Connect$Sink
file=%s
topics=lines
`
)

// Lines go from a file through a topic to another file, and the program's own records
// join them. After a restart both connectors go on where they were.
func TestConnect(t *testing.T) {
	t.Parallel()
	addr, db := kafkatest.Start(t)
	dir := t.TempDir()
	file := func(name, content string) string {
		expect.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		return filepath.Join(dir, name)
	}
	in := file("in", "one\ntwo\n")
	out := file("out", "")
	settings := []string{
		file("worker.properties", fmt.Sprintf(workerSettings, addr, filepath.Join(dir, "offsets"))),
		file("source.properties", fmt.Sprintf(sourceSettings, in)),
		file("sink.properties", fmt.Sprintf(sinkSettings, out)),
	}
	start := func() *child.Process { return jvm.Start(t, connectSource, "Connect", settings...) }
	sunk := func(want string) {
		t.Helper()
		var got []byte
		child.Until(t, "the sink has written "+want, func() bool {
			got, _ = os.ReadFile(out)
			return strings.Count(string(got), "\n") >= strings.Count(want, "\n")
		})
		expect.Equal(t, string(got), want)
	}

	worker := start()
	sunk("one\ntwo\n")
	expect.OK(t, db.Update(t.Context(), func(tx *streambed.Tx) error { return text("lines").Append(tx, "", "ours") }))
	sunk("one\ntwo\nours\n")
	worker.Signal(syscall.SIGTERM)
	worker.Wait(t)
	group, err := db.DescribeGroup("connect-sink")
	expect.OK(t, err)
	expect.Equal(t, group.Partitions[0].Committed, 3)

	file("in", "one\ntwo\nthree\n")
	start()
	sunk("one\ntwo\nours\nthree\n")
}
