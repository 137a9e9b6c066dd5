package main

import (
	"bufio"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["leading"] = scriptLeading }

// scriptLeading serves a directory to Kafka clients until the script ends, at $LEADER.
func scriptLeading(ts *testscript.TestScript, _ bool, args []string) {
	server := exec.Command("streambed", "serve", "--kafka", "127.0.0.1:0", "--dir", ts.MkAbs(args[0]))
	messages, err := server.StderrPipe()
	ts.Check(err)
	ts.Check(server.Start())
	ts.Defer(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	line, _ := bufio.NewReader(messages).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "Serving Kafka clients at ")
	if !ok {
		ts.Fatalf("serve said %q", line)
	}
	ts.Setenv("LEADER", address)
}
