package main

import (
	"bufio"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/streambed/streambed/kafka"
)

func init() {
	scriptCommands["leading"] = scriptLeading
	scriptCommands["killleader"] = scriptKillLeader
}

// killLeader has, for each script, the function that kills its latest leader and waits for the end.
var killLeader sync.Map

func scriptKillLeader(ts *testscript.TestScript, _ bool, _ []string) {
	kill, _ := killLeader.Load(ts)
	kill.(func())()
}

// scriptLeading serves a directory to Kafka clients until the script ends, at $LEADER.
func scriptLeading(ts *testscript.TestScript, _ bool, args []string) {
	server := exec.Command("streambed", "serve", "--kafka", "127.0.0.1:0", "--dir", ts.MkAbs(args[0]))
	messages, err := server.StderrPipe()
	ts.Check(err)
	ts.Check(server.Start())
	kill := sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	ts.Defer(kill)
	killLeader.Store(ts, kill)
	line, _ := bufio.NewReader(messages).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "Serving Kafka clients at ")
	if !ok {
		ts.Fatalf("serve said %q", line)
	}
	ts.Setenv("LEADER", address)
}

func TestAMirrorSaysAtOnceThatItHasCaughtUp(t *testing.T) {
	var said strings.Builder
	report := (&cli{stderr: &said}).mirrorReporter()
	for _, lag := range []int64{9, 0, 0} {
		report(kafka.MirrorStatus{Lag: map[string]int64{"t": lag}})
	}
	if want := "Mirroring 1 topic; the lag is 9.\nMirroring 1 topic; the lag is 0.\n"; said.String() != want {
		t.Errorf("it said %q, want %q", said.String(), want)
	}
}
