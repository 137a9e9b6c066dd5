//go:build linux

package clients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/streambed/streambed"
)

// kcat and confluent-kafka are both librdkafka: Debian's, which is older, and the one in the wheel.

// fromStart is set because by default a new group starts at the end.
const fromStart = "auto.offset.reset=earliest"

// properties adds wish, unless the client is to run as shipped.
func properties(e endpoint, wish string) []string {
	all := []string{"bootstrap.servers=" + e.addr}
	if !e.asShipped {
		all = append(all, wish)
	}
	if e.mechanism != "" {
		all = append(all, "security.protocol=SASL_SSL", "ssl.ca.location="+e.caFile,
			"sasl.mechanisms="+e.mechanism, "sasl.username="+e.user, "sasl.password="+e.password)
	}
	return all
}

type kcat struct{}

func (kcat) run(ctx context.Context, e endpoint, wish, input string, deliver func(record), args ...string) error {
	path, err := exec.LookPath("kcat")
	if err != nil {
		return fmt.Errorf("%w; run interop/install.sh", err)
	}
	flags := []string{"-F", os.DevNull} // in place of the user's own settings
	for _, p := range properties(e, wish) {
		flags = append(flags, "-X", p)
	}
	return run(ctx, input, deliver, path, append(flags, args...)...)
}

// produce runs kcat for each record, since headers and the meaning of an empty field are flags.
func (k kcat) produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error {
	for _, r := range records {
		args := []string{"-P", "-t", topic, "-K", "="}
		input := fmt.Sprintf("%s=%s\n", r.key, r.value)
		if r.key == nil || r.value == nil {
			args = append(args, "-Z")
		}
		for _, h := range r.headers {
			if h.Value != nil {
				h.Key += "=" + string(h.Value)
			}
			args = append(args, "-H", h.Key)
		}
		if err := errors.Join(k.run(ctx, to, "compression.type="+string(compression), input, nil, args...), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (k kcat) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	return k.run(ctx, from, fromStart, "", deliver, "-u", "-J", "-G", group, topic)
}

type python struct{}

func (python) run(ctx context.Context, e endpoint, wish, input string, deliver func(record), action string, settings ...string) error {
	command, err := pythonCommand("client.py", action, topic)
	if err != nil {
		return err
	}
	return run(ctx, input, deliver, command[0], slices.Concat(command[1:], properties(e, wish), settings)...)
}

func (p python) produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error {
	input, err := linesOf(records)
	if err != nil {
		return err
	}
	return p.run(ctx, to, "compression.type="+string(compression), input, nil, "produce")
}

func (p python) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	return p.run(ctx, from, fromStart, "", deliver, "consume", "group.id="+group)
}

// run delivers the records that a program prints. It interrupts the program when ctx ends.
func run(ctx context.Context, input string, deliver func(record), path string, args ...string) error {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &stderr
	cmd.WaitDelay = 30 * time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a consumer would outlive a test that is killed
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; run interop/install.sh", err)
	}
	for lines := json.NewDecoder(stdout); err == nil; {
		var l line
		if err = lines.Decode(&l); err == nil {
			deliver(l.record())
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	} else {
		_ = cmd.Process.Kill() // it may have ended
	}
	if err = errors.Join(err, unlessStopped(ctx, cmd.Wait())); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(path), err, &stderr)
	}
	return nil
}

// A line is a record as kcat -J prints it.
type line struct {
	Partition int       `json:"partition"`
	Offset    int64     `json:"offset"`
	Key       *string   `json:"key"`
	Payload   *string   `json:"payload"`
	Headers   []*string `json:"headers"` // names and values in turn
}

func linesOf(records []record) (string, error) {
	var lines strings.Builder
	for _, r := range records {
		if err := json.NewEncoder(&lines).Encode(lineOf(r)); err != nil {
			return "", err
		}
	}
	return lines.String(), nil
}

func lineOf(r record) line {
	text := func(b []byte) *string {
		if b == nil {
			return nil
		}
		return new(string(b))
	}
	l := line{Key: text(r.key), Payload: text(r.value)}
	for _, h := range r.headers {
		l.Headers = append(l.Headers, &h.Key, text(h.Value))
	}
	return l
}

func (l line) record() record {
	data := func(s *string) []byte {
		if s == nil {
			return nil
		}
		return []byte(*s)
	}
	r := record{partition: l.Partition, offset: l.Offset, key: data(l.Key), value: data(l.Payload)}
	for pair := range slices.Chunk(l.Headers, 2) {
		r.headers = append(r.headers, streambed.Header{Key: *pair[0], Value: data(pair[1])})
	}
	return r
}
