package main

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/streambedtest"
)

// Nothing listens here: the addresses are only checked.
func TestOtherMachinesNeedTLSAndAPassword(t *testing.T) {
	for _, c := range []struct {
		config         *tls.Config
		insecure       bool
		password       string
		console, kafka bool // whether other machines may reach it
	}{
		{},
		{password: "secret"},
		{config: &tls.Config{}},
		{config: &tls.Config{}, password: "secret", console: true, kafka: true},
		{insecure: true, kafka: true},
		{insecure: true, password: "secret", console: true, kafka: true},
	} {
		for address, loopback := range map[string]bool{
			"127.0.0.1:1": true, "127.9.9.9:1": true, "[::1]:1": true, "LocalHost:1": true,
			":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
		} {
			cmd := &cobra.Command{}
			broker := kafkaFlags(cmd)
			expect.OK(t, cmd.Flags().Set("kafka", address))
			endpoints, err := broker.endpoints(cmd, c.config, c.insecure)
			expect.OK(t, err)
			if err := endpoints[0].checkAddress(c.password); (err == nil) != (loopback || c.kafka) {
				t.Errorf("--kafka %s with %+v: %v", address, c, err)
			}
			if err := consoleEndpoint(address, c.config, c.insecure).checkAddress(c.password); (err == nil) != (loopback || c.console) {
				t.Errorf("--http %s with %+v: %v", address, c, err)
			}
		}
	}
}

func TestAPasswordSaysWhoMayLookThroughAProxy(t *testing.T) {
	db := streambedtest.Open(t)
	for _, c := range []struct {
		password, given string
		status          int
	}{{"", "", 403}, {"", "guess", 403}, {"secret", "guess", 401}, {"secret", "secret", 200}} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil)
		w := httptest.NewRecorder()
		r.RemoteAddr = "127.0.0.1:50000"
		r.Header.Set("X-Forwarded-For", "192.0.2.1")
		r.SetBasicAuth("anyone", c.given)
		consoleHandler(db, c.password).ServeHTTP(w, r)
		if w.Code != c.status {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}

func TestTheConsoleSpeaksTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	s := consoleEndpoint("127.0.0.1:0", &tls.Config{Certificates: lender.TLS.Certificates}, false)
	l, err := s.listen()
	expect.OK(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	db := streambedtest.Open(t)
	stopped := make(chan error, 1)
	go func() { stopped <- s.run(ctx, db, l, "") }()
	answer, err := lender.Client().Get(strings.TrimPrefix(s.announce(l.Addr()), "Serving the console at "))
	expect.OK(t, err)
	expect.OK(t, answer.Body.Close())
	if answer.StatusCode != http.StatusOK || answer.TLS == nil {
		t.Errorf("got %s, with TLS %v", answer.Status, answer.TLS)
	}
	stop()
	expect.OK(t, <-stopped)
}

func TestStoppingEndsAnEndlessAnswerCleanly(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		stopped <- serveHTTP(ctx, l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			_, _ = io.WriteString(w, "goodbye")
		}))
	}()
	answer, err := http.Get(consoleURL(l.Addr(), false))
	expect.OK(t, err)
	defer answer.Body.Close()
	stop()
	if body, err := io.ReadAll(answer.Body); err != nil || string(body) != "goodbye" {
		t.Errorf("the answer is %q, %v", body, err)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
