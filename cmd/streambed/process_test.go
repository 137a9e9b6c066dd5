package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	scriptCommands["firstline"] = scriptFirstLine
	scriptCommands["serving"] = scriptServing
}

func childProcess(ts *testscript.TestScript, args ...string) *exec.Cmd {
	cmd := exec.Command("streambed", args...) // testscript.Main has put it on the path
	cmd.Dir = ts.MkAbs(".")
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	for _, name := range []string{dirVariable, passwordVariable, heldVariable} {
		if value := ts.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// scriptFirstLine is "streambed ARGUMENT... | head -1", which must succeed.
func scriptFirstLine(ts *testscript.TestScript, _ bool, args []string) {
	cmd := childProcess(ts, args...)
	cmd.Stderr = ts.Stderr()
	out, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	ts.Check(errors.Join(err, out.Close(), cmd.Wait()))
	fmt.Fprint(ts.Stdout(), line)
}

// scriptServing is "serving REQUEST... -- ARGUMENT...". It starts serve, prints the status
// of each request for the first page, and interrupts it, which must succeed. A request
// is "plain", "host=NAME" or "password=TEXT".
func scriptServing(ts *testscript.TestScript, _ bool, args []string) {
	requests, flags, _ := strings.Cut(strings.Join(args, " "), "--")
	cmd := childProcess(ts, append([]string{"serve"}, strings.Fields(flags)...)...)
	messages, err := cmd.StderrPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	defer func() { _ = cmd.Process.Kill() }() // in case the script fails
	line, _ := bufio.NewReader(messages).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "Serving the console at ")
	if !ok || !strings.HasPrefix(url, "http://127.0.0.1:") {
		ts.Fatalf("serve said %q", line)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for request := range strings.FieldsSeq(requests) {
		r, err := http.NewRequest(http.MethodGet, url, nil)
		ts.Check(err)
		switch kind, value, _ := strings.Cut(request, "="); kind {
		case "host":
			r.Host = value
		case "password":
			r.SetBasicAuth("anyone", value)
		}
		answer, err := client.Do(r)
		ts.Check(err)
		_, err = io.Copy(io.Discard, answer.Body)
		ts.Check(errors.Join(err, answer.Body.Close()))
		fmt.Fprintln(ts.Stdout(), request, answer.StatusCode)
	}
	ts.Check(cmd.Process.Signal(os.Interrupt))
	ts.Check(cmd.Wait())
}
