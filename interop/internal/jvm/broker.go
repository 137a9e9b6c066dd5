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

// commonSettings differ from Kafka's defaults to save time and memory.
const commonSettings = `
process.roles=broker,controller
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,BEHIND:PLAINTEXT,GUARDED:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.initial.task.delay.ms=100
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
`

const singleSettings = `
node.id=1
listeners=PLAINTEXT://%[1]s,BEHIND://%[2]s,GUARDED://%[3]s,CONTROLLER://%[4]s
advertised.listeners=PLAINTEXT://%[1]s,BEHIND://%[5]s,GUARDED://%[3]s
controller.quorum.voters=1@%[4]s
listener.name.guarded.sasl.enabled.mechanisms=PLAIN
listener.name.guarded.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[6]s="%[7]s";
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=4000
`

const authorizerSettings = `
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
`

// trioSettings keep Kafka's default time for noticing that a broker has died.
const trioSettings = `
node.id=%[1]d
listeners=PLAINTEXT://%[2]s,CONTROLLER://%[3]s
advertised.listeners=PLAINTEXT://%[2]s
controller.quorum.voters=1@%[4]s,2@%[5]s,3@%[6]s
default.replication.factor=3
min.insync.replicas=2
`

// User and Password log in at a broker's Guarded address, by SASL PLAIN.
const (
	User     = "ada"
	Password = "secret"
)

// A Broker is a KRaft node on loopback.
type Broker struct {
	// Addr is its address. Behind is another, whose clients it sends to the relay, and Guarded
	// is one where they log in. A node of a trio has only the first.
	Addr, Behind, Guarded string
	// Dir has its data.
	Dir string

	owner    testing.TB
	settings string
	process  *child.Process
}

// StartBroker returns once a new cluster of one node serves. relay is the address of something
// that passes connections on to Behind.
func StartBroker(t testing.TB, relay string) *Broker {
	t.Helper()
	return startSingle(t, relay, "")
}

// StartGuardedBroker is StartBroker with an authorizer. User may do only what ACLs allow, and
// a client that does not log in may do anything.
func StartGuardedBroker(t testing.TB, relay string) *Broker {
	t.Helper()
	return startSingle(t, relay, authorizerSettings)
}

func startSingle(t testing.TB, relay, more string) *Broker {
	t.Helper()
	prepare(t, brokerSource, "Broker") // which can take long, while another program takes the ports
	addrs := freeAddrs(t, 4)
	b := &Broker{Addr: addrs[0], Behind: addrs[1], Guarded: addrs[2], owner: t}
	b.configure(fmt.Sprintf(singleSettings, b.Addr, b.Behind, b.Guarded, addrs[3], relay, User, Password) + more)
	b.Restart(t)
	return b
}

// StartTrio returns once a new cluster of three nodes serves. Their ids are 1 to 3, in order, and
// each has a replica of every partition.
func StartTrio(t testing.TB) (trio []*Broker) {
	t.Helper()
	prepare(t, brokerSource, "Broker")
	addrs := freeAddrs(t, 6)
	voters := addrs[3:]
	for i, addr := range addrs[:3] {
		b := &Broker{Addr: addr, owner: t}
		b.configure(fmt.Sprintf(trioSettings, i+1, addr, voters[i], voters[0], voters[1], voters[2]))
		b.launch()
		trio = append(trio, b)
	}
	for _, b := range trio {
		b.process.Await(t, serving)
	}
	return trio
}

func (b *Broker) configure(settings string) {
	dir := b.owner.TempDir()
	b.settings = filepath.Join(dir, "server.properties")
	b.Dir = filepath.Join(dir, "log")
	text := commonSettings + settings + "log.dirs=" + b.Dir + "\n"
	expect.OK(b.owner, os.WriteFile(b.settings, []byte(text), 0o644))
}

// serving is what Broker.java says once it is ready.
const serving = "The broker serves."

func (b *Broker) launch() {
	b.process = Start(b.owner, brokerSource, "Broker", b.settings, "c3RyZWFtYmVkLWludGVyIQ")
}

// Kill sends SIGKILL, and returns once the broker is gone.
func (b *Broker) Kill() { b.process.Kill() }

// Restart returns once a killed broker serves again, with the same data and addresses.
func (b *Broker) Restart(t testing.TB) {
	t.Helper()
	b.launch()
	b.process.Await(t, serving)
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
