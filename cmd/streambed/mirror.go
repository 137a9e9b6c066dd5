package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/command"
	"github.com/streambed/streambed/kafka"
)

// lagEvery is how often a mirror that is behind says so.
const lagEvery = 10 * time.Second

func mirrorCommand(c *cli) *cobra.Command {
	pull := c.withMirrorFlags(&cobra.Command{
		Use:   "pull",
		Short: "Copy topics from a Kafka cluster or a Streambed",
		Long: `Copy topics here, with their partitions, offsets and groups' offsets, and keep them up to date until
interrupted. The copies refuse other writes until 'streambed mirror promote'.`,
		Example: `  streambed mirror pull --from kafka-1:9092
  streambed mirror pull --from kafka-1:9092,kafka-2:9092 --topic orders --once`,
	}, "from", kafka.Pull, openOrCreate)

	push := c.withMirrorFlags(&cobra.Command{
		Use:   "push",
		Short: "Copy topics to a Kafka cluster",
		Long: `Copy topics into the same partitions of a Kafka cluster, and keep them up to date until interrupted.
Consumers there with isolation.level=read_committed see each record exactly once.`,
		Example: `  streambed mirror push --to kafka-1:9092 --once`,
	}, "to", kafka.Push, openExisting)

	return commandGroup("mirror", "Copy topics from or to a Kafka cluster", pull, push, promoteCommand(c))
}

// openExisting opens a database for writing, but neither makes nor cleans one.
func openExisting(dir string) (*streambed.DB, error) {
	db, err := openReadOnly(dir)
	if err != nil {
		return nil, err
	}
	if err := db.Close(); err != nil {
		return nil, err
	}
	return command.OpenWithoutCleaning(dir)
}

type mirrorFunc func(context.Context, *streambed.DB, kafka.Cluster, *kafka.MirrorOptions) error

// withMirrorFlags gives cmd the flags and the work that both directions have.
func (c *cli) withMirrorFlags(cmd *cobra.Command, brokersFlag string, mirror mirrorFunc, open opener) *cobra.Command {
	var cluster kafka.Cluster
	opts := &kafka.MirrorOptions{OnStatus: c.mirrorReporter()}
	flags := cmd.Flags()
	flags.StringSliceVar(&cluster.Brokers, brokersFlag, nil, "the cluster's `addresses`, as host:port")
	flags.StringSliceVar(&opts.Topics, "topic", nil, "only these `topics` (default all, and those created later)")
	flags.BoolVar(&opts.Once, "once", false, "end once all that there is now is mirrored")
	flags.StringVar(&cluster.User, "user", "", "log in by SASL with this `name`")
	flags.StringVar(&cluster.Mechanism, "mechanism", "", "the SASL `mechanism`: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 (default the last)")
	passwordFile := flags.String("password-file", "", "a `file` with the password (default $"+passwordVariable+")")
	secure := flags.Bool("tls", false, "connect by TLS")
	authorities := flags.String("tls-ca", "", "connect by TLS, and trust only the certificates in this PEM `file`")
	must(cmd.MarkFlagRequired(brokersFlag))
	completeFlag(cmd, "mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

	cmd.Args = argsOfUse
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if cluster.User != "" || *passwordFile != "" {
			if cluster.Password, err = readPassword(*passwordFile); err != nil {
				return err
			}
		}
		if *secure || *authorities != "" {
			if cluster.TLS, err = trusting(*authorities); err != nil {
				return err
			}
		}
		err = c.keepOpen(cmd.Context(), open, func(db *streambed.DB) error { return mirror(cmd.Context(), db, cluster, opts) })
		if !opts.Once && errors.Is(err, context.Canceled) {
			return nil // that is how it is meant to end
		}
		return err
	}
	return cmd
}

// trusting returns settings that trust the certificates in file or, without one, the system's.
func trusting(file string) (*tls.Config, error) {
	if file == "" {
		return &tls.Config{}, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read --tls-ca: %w", err)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no certificate in PEM form", file)
	}
	return config, nil
}

// mirrorReporter tells of outages and of the lag, without repeating itself.
func (c *cli) mirrorReporter() func(kafka.MirrorStatus) {
	var said string
	var saidAt time.Time
	wasDown := false
	return func(status kafka.MirrorStatus) {
		var lag int64
		for _, n := range status.Lag {
			lag += n
		}
		line := fmt.Sprintf("Mirroring %s; the lag is %d.", counted(len(status.Lag), "topic"), lag)
		down := status.Err != nil
		if down {
			line = inCommandWords.Replace(status.Err.Error()) + "; trying again"
		}
		caughtUp := !down && lag == 0
		if line != said && (down != wasDown || caughtUp || time.Since(saidAt) >= lagEvery) {
			c.say("%s", line)
			said = line
			saidAt = time.Now()
			wasDown = down
		}
	}
}

func promoteCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make pulled topics writable",
		Long: `Make ordinary topics of those that 'streambed mirror pull' made. They then take writes, and can never
be pulled into again. Consumers carry on from their groups' offsets.`,
		Example:           `  streambed mirror promote --yes && streambed serve --kafka 127.0.0.1:9092`,
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	topics := cmd.Flags().StringSlice("topic", nil, "only these `topics` (default all)")
	must(cmd.RegisterFlagCompletionFunc("topic", c.topicNames()))
	c.yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return c.promote(cmd.Context(), *topics) }
	return cmd
}

func (c *cli) promote(ctx context.Context, names []string) error {
	var topics []command.TopicRef
	check := func(service *admin.Service) (err error) {
		if topics, err = mirrorsAmong(ctx, service, names); err != nil {
			return err
		}
		return c.confirm(ctx, "end the mirroring of %s for good", counted(len(topics), "topic"))
	}
	return c.change(ctx, check, func(service *admin.Service) error {
		for _, topic := range topics {
			if err := command.Promote.Call(ctx, conn(service), topic); err != nil {
				return err
			}
		}
		c.say("Promoted %s in %s.", counted(len(topics), "topic"), c.where())
		return nil
	})
}

// mirrorsAmong returns the named topics, which must all be mirrors, or else every mirror.
func mirrorsAmong(ctx context.Context, service *admin.Service, names []string) (mirrors []command.TopicRef, _ error) {
	for _, name := range names {
		t, err := findTopic(ctx, service, name)
		if err != nil {
			return nil, err
		}
		if !t.Mirror {
			return nil, fmt.Errorf("topic %s is no mirror, and takes writes already", name)
		}
		mirrors = append(mirrors, refTo(t))
	}
	if len(names) > 0 {
		return mirrors, nil
	}
	topics, err := service.Topics(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		if t.Mirror {
			mirrors = append(mirrors, refTo(t))
		}
	}
	if len(mirrors) == 0 {
		return nil, errors.New("no topic is a mirror; 'streambed mirror pull' makes them")
	}
	return mirrors, nil
}
