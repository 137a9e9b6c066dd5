package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/kafka"
)

// kafkaSettings are the flags of serve that concern Kafka clients.
type kafkaSettings struct {
	address, user string
	options       kafka.Options
}

func kafkaFlags(cmd *cobra.Command) *kafkaSettings {
	k := &kafkaSettings{}
	flags := cmd.Flags()
	flags.StringVar(&k.address, "kafka", "", "serve Kafka clients at this `address`, such as 127.0.0.1:9092")
	flags.StringVar(&k.options.Advertise, "advertise", "", "the `address` that Kafka clients reach, if a proxy or a port mapping lies between")
	flags.BoolVar(&k.options.AutoCreateTopics, "auto-create", true, "create the topics that Kafka clients ask for")
	flags.IntVar(&k.options.TopicDefaults.Partitions, "partitions", 1, "how many partitions a topic that they create has by default")
	flags.DurationVar(&k.options.SessionTimeout, "session-timeout", 45*time.Second,
		"how long a member with group.protocol=consumer may be silent")
	flags.StringVar(&k.user, "user", "streambed", "the `name` that Kafka clients log in with, if there is a password")
	return k
}

// endpoints returns the Kafka endpoint, if the flags ask for it.
func (k *kafkaSettings) endpoints(cmd *cobra.Command, config *tls.Config, insecure bool) ([]endpoint, error) {
	if !cmd.Flags().Changed("kafka") {
		for _, flag := range []string{"advertise", "auto-create", "partitions", "session-timeout", "user"} {
			if cmd.Flags().Changed(flag) {
				return nil, usagef("--%s is for Kafka clients, so it needs --kafka", flag)
			}
		}
		return nil, nil
	}
	k.options.TLS = config
	k.options.Insecure = insecure
	s := endpoint{
		flag: "kafka", address: k.address, encrypted: config != nil, insecure: insecure, passwordless: insecure,
		announce: func(a net.Addr) string { return "Serving Kafka clients at " + a.String() },
		run: func(ctx context.Context, db *streambed.DB, l net.Listener, password string) error {
			if password != "" {
				k.options.Users = map[string]string{k.user: password}
			}
			return kafka.Serve(ctx, db, l, &k.options)
		},
	}
	return []endpoint{s}, nil
}

// logger is for a command that runs until it is interrupted. The text handler escapes
// control characters.
func (c *cli) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
