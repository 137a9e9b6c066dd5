package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
)

func TestOnlyLoopbackGoesWithoutAPassword(t *testing.T) {
	for address, open := range map[string]bool{
		"127.0.0.1:1": true, "127.9.9.9:1": true, "[::1]:1": true, "LocalHost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
	} {
		s := service{flag: "http", address: address}
		if err := s.checkAddress(""); (err == nil) != open {
			t.Errorf("%s without a password: %v", address, err)
		}
		if err := s.checkAddress("secret"); err != nil {
			t.Errorf("%s with a password: %v", address, err)
		}
	}
}

func TestStoppingEndsAnEndlessAnswerCleanly(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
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
	answer, err := http.Get(consoleURL(l.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	stop()
	if body, err := io.ReadAll(answer.Body); err != nil || string(body) != "goodbye" {
		t.Errorf("the answer is %q, %v", body, err)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
