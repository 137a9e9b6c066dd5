package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
)

const (
	defaultHTTPAddress = "127.0.0.1:7480"
	passwordVariable   = "STREAMBED_PASSWORD"
)

// An endpoint is one thing that serve listens for.
type endpoint struct {
	flag    string // the one that gives its address
	address string
	// encrypted says that it speaks TLS.
	encrypted bool
	// insecure lets other machines reach it without TLS, and passwordless without a password.
	insecure, passwordless bool
	// announce returns the line that tells where it is.
	announce func(net.Addr) string
	// run serves until ctx ends, and returns once it no longer uses db.
	run func(ctx context.Context, db *streambed.DB, l net.Listener, password string) error
}

func serveCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the web console, or Kafka clients",
		Long: `Serve the web console, its JSON and /metrics, until interrupted. Nothing in the database changes.

With --kafka, serve Kafka clients instead, or as well if --http is given too. The database is then
opened for writing, and made if there is none.

Other commands work on the directory meanwhile, through this one. Without --kafka they can only read.

Any address but loopback needs TLS, and a password from STREAMBED_PASSWORD or --password-file. The
browser asks for it, with any user name, and Kafka clients log in by SASL as --user. With --insecure,
both go without TLS, and Kafka clients may go without the password.`,
		Example: `  streambed serve
  streambed serve --http 127.0.0.1:9000
  streambed serve --http :7480 --tls-cert cert.pem --tls-key key.pem --password-file secret
  streambed serve --kafka 127.0.0.1:9092
  streambed serve --kafka :9093 --tls-cert cert.pem --tls-key key.pem --password-file secret`,
		Args:              argsOfUse,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	s := &serveRun{cli: c}
	flags := cmd.Flags()
	flags.StringVar(&s.httpAddress, "http", defaultHTTPAddress, "the console's `address`")
	flags.StringVar(&s.passwordFile, "password-file", "", "a `file` with the password (default $"+passwordVariable+")")
	flags.StringVar(&s.certFile, "tls-cert", "", "a PEM `file` with the certificate to serve TLS with")
	flags.StringVar(&s.keyFile, "tls-key", "", "a PEM `file` with its key")
	flags.BoolVar(&s.insecure, "insecure", false, "let other machines connect without TLS, and Kafka clients without a password")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	s.kafka = kafkaFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return s.start(cmd) }
	return cmd
}

// A serveRun is one run of serve.
type serveRun struct {
	*cli
	httpAddress, passwordFile string
	certFile, keyFile         string
	insecure                  bool
	kafka                     *kafkaSettings
}

func (s *serveRun) start(cmd *cobra.Command) error {
	password, err := readPassword(s.passwordFile)
	if err != nil {
		return err
	}
	config, err := serverTLS(s.certFile, s.keyFile)
	if err != nil {
		return err
	}
	endpoints, err := s.kafka.endpoints(cmd, config, s.insecure)
	if err != nil {
		return err
	}
	servesKafka := len(endpoints) > 0
	if !servesKafka || cmd.Flags().Changed("http") {
		if host, _, _ := net.SplitHostPort(s.httpAddress); servesKafka && isLoopback(host) {
			config = nil // the certificate is for the name that Kafka clients reach
		}
		endpoints = append(endpoints, consoleEndpoint(s.httpAddress, config, s.insecure))
	}
	for _, e := range endpoints {
		if err := e.checkAddress(password); err != nil {
			return err
		}
	}
	open := func(dir string) (*streambed.DB, error) {
		return streambed.Open(dir, &streambed.Options{ReadOnly: !servesKafka, Logger: s.logger()})
	}
	return s.keepOpen(cmd.Context(), open, func(db *streambed.DB) error { return s.serve(cmd.Context(), db, endpoints, password) })
}

// serverTLS returns nil if there is no certificate.
func serverTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// readPassword returns "" only if none was given. One that was given empty is an error,
// since the user counts on it.
func readPassword(file string) (string, error) {
	if file == "" {
		password, set := os.LookupEnv(passwordVariable)
		if set && strings.TrimSpace(password) == "" {
			return "", usagef("%s is empty; put the password in it, or unset it", passwordVariable)
		}
		return password, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("cannot read --password-file: %w", err)
	}
	password := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if strings.TrimSpace(password) == "" || strings.Contains(password, "\n") {
		return "", fmt.Errorf("%s must hold one line, the password", file)
	}
	return password, nil
}

// checkAddress refuses to be open to other machines without TLS and a password. It looks up no name.
func (e endpoint) checkAddress(password string) error {
	host, _, err := net.SplitHostPort(e.address)
	switch {
	case err != nil:
		return usagef("--%s %q is not an address; use a host and a port, such as %s", e.flag, e.address, defaultHTTPAddress)
	case isLoopback(host):
	case !e.encrypted && !e.insecure:
		return usagef("other machines could reach --%s %s, so it needs --tls-cert, --tls-key and a password; "+
			"or listen on 127.0.0.1, or give --insecure", e.flag, e.address)
	case password == "" && !e.passwordless:
		return usagef("other machines could reach --%s %s, so it needs a password: set %s or give --password-file, or listen on 127.0.0.1",
			e.flag, e.address, passwordVariable)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (e endpoint) listen() (net.Listener, error) {
	address := e.address
	if host, port, _ := net.SplitHostPort(address); strings.EqualFold(host, "localhost") {
		address = net.JoinHostPort("127.0.0.1", port) // whatever the resolver would say
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, e.flag)
	}
	return l, nil
}

// serve runs the endpoints until ctx ends, which is no error, or one of them fails.
func (c *cli) serve(ctx context.Context, db *streambed.DB, endpoints []endpoint, password string) error {
	listeners := make([]net.Listener, len(endpoints))
	for i, e := range endpoints {
		l, err := e.listen()
		if err != nil {
			return err
		}
		defer func() { _ = l.Close() }() // its endpoint has closed it, unless a later one could not listen
		listeners[i] = l
	}
	running, ctx := errgroup.WithContext(ctx)
	for i, e := range endpoints {
		c.say("%s", e.announce(listeners[i].Addr()))
		running.Go(func() error { return e.run(ctx, db, listeners[i], password) })
	}
	return running.Wait()
}
