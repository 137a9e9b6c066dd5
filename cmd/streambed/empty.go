package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An unset variable in a script leaves a flag or an argument empty. To take that for "not
// given" would send the command to another database, or to every topic. So it is an error,
// except for a record's key, which may well be empty.

// isKey reports whether a value that help calls by this name is a record's key.
func isKey(name string) bool { return strings.EqualFold(name, "key") }

// refuseEmptyFlags reads cmd's command line a second time, since the parsed flags
// do not tell what text they were given.
func refuseEmptyFlags(cmd *cobra.Command, line []string) error {
	if cmd.DisableFlagParsing { // a shell's request for completions
		return nil
	}
	return cmd.Flags().ParseAll(line, func(flag *pflag.Flag, value string) error {
		name, _ := pflag.UnquoteUsage(flag)
		next, looksLikeFlag := strings.CutPrefix(value, "--")
		next, _, _ = strings.Cut(next, "=")
		switch {
		case isKey(name):
		case value == "":
			return fmt.Errorf("--%s is empty, as if a variable were not set; give it a value, or leave it out", flag.Name)
		case looksLikeFlag && cmd.Flags().Lookup(next) != nil: // the variable had no quotes
			return fmt.Errorf("--%s has no value before --%s, as if a variable were not set; give it one, or leave it out", flag.Name, next)
		}
		return nil
	})
}

// refuseEmptyArgs checks args against their names, such as TOPIC and [FILE].
func refuseEmptyArgs(names, args []string) error {
	for i, arg := range args {
		if name := strings.Trim(names[i], "[]"); arg == "" && !isKey(name) {
			return fmt.Errorf("%s is empty, as if a variable were not set; give it a value", name)
		}
	}
	return nil
}
