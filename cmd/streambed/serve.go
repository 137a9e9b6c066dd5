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
	httpAddress := cmd.Flags().String("http", defaultHTTPAddress, "the console's `address`")
	passwordFile := cmd.Flags().String("password-file", "", "a `file` with the password (default $"+passwordVariable+")")
	certFile := cmd.Flags().String("tls-cert", "", "a PEM `file` with the certificate to serve TLS with")
	keyFile := cmd.Flags().String("tls-key", "", "a PEM `file` with its key")
	insecure := cmd.Flags().Bool("insecure", false, "let other machines connect without TLS, and Kafka clients without a password")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	broker := kafkaFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		password, err := readPassword(*passwordFile)
		if err != nil {
			return err
		}
		config, err := serverTLS(*certFile, *keyFile)
		if err != nil {
			return err
		}
		endpoints, err := broker.endpoints(cmd, config, *insecure)
		if err != nil {
			return err
		}
		writes := len(endpoints) > 0
		if !writes || cmd.Flags().Changed("http") {
			if host, _, _ := net.SplitHostPort(*httpAddress); writes && isLoopback(host) {
				config = nil // the certificate is for the name that Kafka clients reach
			}
			endpoints = append(endpoints, consoleEndpoint(*httpAddress, config, *insecure))
		}
		for _, s := range endpoints {
			if err := s.checkAddress(password); err != nil {
				return err
			}
		}
		open := func(dir string) (*streambed.DB, error) {
			return streambed.Open(dir, &streambed.Options{ReadOnly: !writes, Logger: c.logger()})
		}
		return c.hold(open, func(db *streambed.DB) error { return c.serve(cmd.Context(), db, endpoints, password) })
	}
	return cmd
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
func (s endpoint) checkAddress(password string) error {
	host, _, err := net.SplitHostPort(s.address)
	switch {
	case err != nil:
		return usagef("--%s %q is not an address; use a host and a port, such as %s", s.flag, s.address, defaultHTTPAddress)
	case isLoopback(host):
	case !s.encrypted && !s.insecure:
		return usagef("other machines could reach --%s %s, so it needs --tls-cert, --tls-key and a password; "+
			"or listen on 127.0.0.1, or give --insecure", s.flag, s.address)
	case password == "" && !s.passwordless:
		return usagef("other machines could reach --%s %s, so it needs a password: set %s or give --password-file, or listen on 127.0.0.1",
			s.flag, s.address, passwordVariable)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (s endpoint) listen() (net.Listener, error) {
	address := s.address
	if host, port, _ := net.SplitHostPort(address); strings.EqualFold(host, "localhost") {
		address = net.JoinHostPort("127.0.0.1", port) // whatever the resolver would say
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, s.flag)
	}
	return l, nil
}

// serve runs the endpoints until ctx ends, which is no error, or one of them fails.
func (c *cli) serve(ctx context.Context, db *streambed.DB, endpoints []endpoint, password string) error {
	listeners := make([]net.Listener, len(endpoints))
	for i, s := range endpoints {
		l, err := s.listen()
		if err != nil {
			return err
		}
		defer func() { _ = l.Close() }() // its endpoint has closed it, unless a later one could not listen
		listeners[i] = l
	}
	running, ctx := errgroup.WithContext(ctx)
	for i, s := range endpoints {
		c.say("%s", s.announce(listeners[i].Addr()))
		running.Go(func() error { return s.run(ctx, db, listeners[i], password) })
	}
	return running.Wait()
}
