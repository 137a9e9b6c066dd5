package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
)

// completeArgs completes each argument with the function in its place.
func completeArgs(each ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(each) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return each[len(args)](cmd, args, prefix)
	}
}

// completeFlag completes a flag's value with one of some words.
func completeFlag(cmd *cobra.Command, flag string, words ...string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// completeNames completes with names from the database, or with none if it cannot be read.
func (c *cli) completeNames(list func(*streambed.DB) ([]string, error)) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, prefix string) (matches []string, _ cobra.ShellCompDirective) {
		_ = c.read(func(db *streambed.DB) error {
			names, err := list(db)
			for _, name := range names {
				// Shells show a completion as it is, and some expand it.
				if strings.HasPrefix(name, prefix) && oneLine(name) == name && !strings.ContainsAny(name, "$`") {
					matches = append(matches, name)
				}
			}
			return err
		})
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

// topicNames completes the name of a topic.
func (c *cli) topicNames() cobra.CompletionFunc {
	return c.completeNames(func(db *streambed.DB) (names []string, _ error) {
		for _, t := range logOf(db).Topics() {
			names = append(names, t.Name())
		}
		return names, nil
	})
}

// groupNames completes the name of a group.
func (c *cli) groupNames() cobra.CompletionFunc {
	return c.completeNames(func(db *streambed.DB) (names []string, _ error) {
		groups, err := db.Groups()
		for _, g := range groups {
			names = append(names, g.Name)
		}
		return names, err
	})
}
