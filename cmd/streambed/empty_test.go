package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed/internal/ground/expect"
)

// Every flag and argument of every command is tried, so a new one is covered too.
func TestOnlyAKeyMayBeEmpty(t *testing.T) {
	keys := []string{"consume --key", "table scan --from", "erase KEY", "table get KEY"}
	t.Chdir(t.TempDir())
	expect.OK(t, os.WriteFile("file", nil, 0o600))
	t.Setenv(dirVariable, "file") // so that a command which is let through fails to open it
	try := func(name string, args []string) {
		var out, messages strings.Builder
		code := (&cli{stdin: strings.NewReader(""), stdout: &out, stderr: &messages}).run(t.Context(), args)
		culprit := name[strings.LastIndex(name, " ")+1:]
		refused := code == exitUsage && strings.Contains(messages.String(), culprit)
		if refused == slices.Contains(keys, name) {
			t.Errorf("%q ended with %d: %s", args, code, &messages)
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		if cmd.HasSubCommands() {
			return
		}
		path := strings.TrimPrefix(cmd.CommandPath(), "streambed ")
		words := strings.Fields(path)
		names := strings.Fields(cmd.Use)[1:]
		for i, name := range names {
			args := slices.Clone(names)
			args[i] = ""
			try(path+" "+strings.Trim(name, "[]"), slices.Concat(words, args))
		}
		tryFlag := func(f *pflag.Flag) {
			try(path+" --"+f.Name, slices.Concat(words, names, []string{"--" + f.Name + "="}))
		}
		cmd.LocalFlags().VisitAll(tryFlag)
		cmd.InheritedFlags().VisitAll(tryFlag)
	}
	visit(new(cli).root())
}
