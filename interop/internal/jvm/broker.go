//go:build linux

package jvm

import (
	_ "embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

//go:embed Broker.java
var brokerSource string

// The settings that differ from Kafka's defaults are for one node, or save time.
const brokerSettings = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,BEHIND://%[2]s,CONTROLLER://%[3]s
advertised.listeners=PLAINTEXT://%[1]s,BEHIND://%[4]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,BEHIND:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[3]s
log.dirs=%[5]s
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=4000
log.initial.task.delay.ms=100
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
`

// A Broker is a Kafka cluster of one KRaft node, on loopback.
type Broker struct {
	// Addr is its address. Behind is another, whose clients it sends to the relay.
	Addr, Behind string

	owner    testing.TB
	settings string
	process  *child.Process
}

// StartBroker returns once a new broker serves. relay is the address of something that
// passes connections on to Behind.
func StartBroker(t testing.TB, relay string) *Broker {
	t.Helper()
	prepare(t, brokerSource, "Broker") // which can take long, while another program takes the ports
	dir := t.TempDir()
	addrs := freeAddrs(t, 3)
	b := &Broker{Addr: addrs[0], Behind: addrs[1], owner: t, settings: filepath.Join(dir, "server.properties")}
	expect.OK(t, os.WriteFile(b.settings, fmt.Appendf(nil, brokerSettings, b.Addr, b.Behind, addrs[2], relay, filepath.Join(dir, "log")), 0o644))
	b.Restart(t)
	return b
}

// Kill sends SIGKILL, and returns once the broker is gone.
func (b *Broker) Kill() { b.process.Kill() }

// Restart returns once a killed broker serves again, with the same data and addresses.
func (b *Broker) Restart(t testing.TB) {
	t.Helper()
	b.process = Start(b.owner, brokerSource, "Broker", b.settings, "c3RyZWFtYmVkLWludGVyIQ")
	b.process.Await(t, "The broker serves.")
}

// freeAddrs returns n different addresses that nothing listens on.
func freeAddrs(t testing.TB, n int) (addrs []string) {
	t.Helper()
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		expect.OK(t, err)
		defer func() { expect.OK(t, l.Close()) }()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs
}
