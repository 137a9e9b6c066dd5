//go:build linux

package clients

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/streambed/streambed"
)

// installed returns a folder that install.sh has filled, if it did so from a file as testdata has it now.
func installed(folder, pins string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder = filepath.Join(cache, "streambed", folder)
	want, wantErr := os.ReadFile(filepath.Join("testdata", pins))
	have, haveErr := os.ReadFile(filepath.Join(folder, pins))
	if err := errors.Join(wantErr, haveErr); err != nil || !bytes.Equal(have, want) {
		return "", errors.Join(fmt.Errorf("%s lacks what %s lists; run interop/install.sh", folder, pins), err)
	}
	return folder, nil
}

// pythonCommand returns the command that runs a script in testdata.
func pythonCommand(script string, args ...string) ([]string, error) {
	venv, err := installed("interop-python", "requirements.txt")
	return append([]string{filepath.Join(venv, "bin", "python"), filepath.Join("testdata", script)}, args...), err
}

// A script is the driver of a client that has none of its optional packages. It returns a command.
type script func() ([]string, error)

func kafkaPython() ([]string, error) { return pythonCommand("stock.py", "kafka-python") }
func aioKafka() ([]string, error)    { return pythonCommand("stock.py", "aiokafka") }

func kafkaJS() ([]string, error) {
	folder, err := installed("interop-node", "package-lock.json")
	return []string{"env", "NODE_PATH=" + filepath.Join(folder, "node_modules"), "node", filepath.Join("testdata", "kafkajs.js")}, err
}

type scriptSettings struct {
	Address     string                `json:"address"`
	Mechanism   string                `json:"mechanism,omitempty"`
	User        string                `json:"user,omitempty"`
	Password    string                `json:"password,omitempty"`
	CAFile      string                `json:"caFile,omitempty"`
	Group       string                `json:"group,omitempty"`
	FromStart   bool                  `json:"fromStart,omitempty"` // by default a new group starts at the end
	Compression streambed.Compression `json:"compression,omitempty"`
}

func settingsFor(e endpoint) scriptSettings {
	return scriptSettings{Address: e.addr, Mechanism: e.mechanism, User: e.user, Password: e.password, CAFile: e.caFile}
}

func (s script) run(ctx context.Context, action string, settings scriptSettings, input string, deliver func(record)) error {
	command, err := s()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	return run(ctx, input, deliver, command[0], slices.Concat(command[1:], []string{action, topic, string(encoded)})...)
}

func (s script) produce(ctx context.Context, to endpoint, compression streambed.Compression, records []record) error {
	input, err := linesOf(records)
	if err != nil {
		return err
	}
	settings := settingsFor(to)
	settings.Compression = compression
	return errors.Join(s.run(ctx, "produce", settings, input, nil), ctx.Err())
}

func (s script) consume(ctx context.Context, from endpoint, deliver func(record)) error {
	settings := settingsFor(from)
	settings.Group = group
	settings.FromStart = !from.asShipped
	return s.run(ctx, "consume", settings, "", deliver)
}
