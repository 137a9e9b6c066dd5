package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/admin"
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
func (c *cli) completeNames(list func(context.Context, *admin.Service) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (matches []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = c.read(ctx, func(service *admin.Service) error {
			if !isHeld(service) {
				ctx = cmd.Context() // opening may have used up the time, and nobody else is waited for
			}
			names, err := list(ctx, service)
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
func (c *cli) topicNames() cobra.CompletionFunc { return c.completeNames(listTopicNames) }

func listTopicNames(ctx context.Context, service *admin.Service) ([]string, error) {
	topics, err := service.Topics(ctx)
	return mapped(topics, func(t admin.Topic) string { return t.Name }), err
}

// groupNames completes the name of a group.
func (c *cli) groupNames() cobra.CompletionFunc {
	return c.completeNames(func(ctx context.Context, service *admin.Service) ([]string, error) {
		groups, err := service.Groups(ctx)
		return mapped(groups, func(g admin.Group) string { return g.Name }), err
	})
}
