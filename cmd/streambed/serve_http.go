package main

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/console"
)

const (
	// stallTimeout bounds the reading of a request, and each write of an answer. The
	// answer as a whole has no bound, since a live tail never ends.
	stallTimeout = 30 * time.Second
	idleTimeout  = 2 * time.Minute
	stopTimeout  = 5 * time.Second
)

// consoleEndpoint serves HTTPS, unless config is nil.
func consoleEndpoint(address string, config *tls.Config, insecure bool) endpoint {
	return endpoint{
		flag: "http", address: address, encrypted: config != nil, insecure: insecure,
		announce: func(a net.Addr) string { return "Serving the console at " + consoleURL(a, config != nil) },
		run: func(ctx context.Context, db *streambed.DB, l net.Listener, password string) error {
			l = stallListener{l}
			if config != nil {
				l = tls.NewListener(l, config)
			}
			return serveHTTP(ctx, l, consoleHandler(db, password))
		},
	}
}

// consoleHandler answers whoever has the password or, if there is none, this machine alone.
func consoleHandler(db *streambed.DB, password string) http.Handler {
	if password == "" {
		return console.New(db, nil)
	}
	return requirePassword(console.New(db, &console.Options{Allow: everyone}), password)
}

func everyone(*http.Request) bool { return true }

func consoleURL(a net.Addr, encrypted bool) string {
	host, port, _ := net.SplitHostPort(a.String())
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	scheme := "http"
	if encrypted {
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, port) + "/"
}

func serveHTTP(ctx context.Context, l net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadTimeout: stallTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx }, // so that live tails end with it
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // whoever is left is cut off
	return server.Close()
}

// A stallListener's connections fail a write that the client leaves unread for too long.
// The WriteTimeout of http.Server cannot do that: it bounds a whole answer, so it would end a live tail.
type stallListener struct{ net.Listener }

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return stallConn{conn}, nil
}

type stallConn struct{ net.Conn }

func (c stallConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// requirePassword compares digests, so that the time taken does not even tell the length.
func requirePassword(next http.Handler, password string) http.Handler {
	want := sha256.Sum256([]byte(password))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="Streambed", charset="UTF-8"`)
			http.Error(w, "This console needs its password, with any user name.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
