package console

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// A visitor makes up requests. No test here opens a socket.
type visitor struct {
	address, host string
	header        string // the name of one that it sends, if any
	proto         string // if not HTTP/1.1
}

var local = visitor{address: "127.0.0.1:50000", host: "localhost:7480"}

func (v visitor) ask(h http.Handler, method, address string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "/"+address, nil)
	r.RemoteAddr = v.address
	r.Host = v.host
	if v.header != "" {
		r.Header[v.header] = []string{""}
	}
	if v.proto != "" {
		r.Proto = v.proto
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func strangers() (all []visitor) {
	for _, address := range []string{"192.0.2.1:1", "10.0.0.1:1", "[2001:db8::1]:1", "[fe80::1%lo]:1", "0.0.0.0:1", "localhost:1", "@", ""} {
		all = append(all, visitor{address: address, host: local.host})
	}
	for _, host := range []string{"shop.example", "localhost.example:80", "127.0.0.1.example", "192.0.2.1", "0.0.0.0:80", "[::]:80", ""} {
		all = append(all, visitor{address: local.address, host: host})
	}
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Anything", "X-Real-Ip", "X-Real-IP", "Via"} {
		all = append(all, visitor{address: local.address, host: local.host, header: header})
	}
	return append(all, visitor{address: local.address, host: local.host, proto: "HTTP/1.0"})
}

func TestStrangersAreRefusedOnEveryRoute(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "k", Value: "secret"})
	handler := New(r.db, &Options{Title: "secret"})
	names := append(slices.Collect(maps.Keys(routes)), "", "console.css", "console.js", "icon.svg", "nothing")
	for _, v := range strangers() {
		for _, name := range names {
			for _, suffix := range []string{"", ".json"} {
				address := name + suffix + "?topic=t&name=t&offset=0"
				if w := v.ask(handler, http.MethodHead, address); w.Code != http.StatusForbidden { // first, as a tail would not end
					t.Fatalf("%+v got %d for HEAD %s", v, w.Code, address)
				}
				w := v.ask(handler, http.MethodGet, address)
				body := w.Body.String()
				if w.Code != http.StatusForbidden || !strings.Contains(body, "console.Options.Allow") || strings.Contains(body, "secret") {
					t.Fatalf("%+v got %d for %s: %s", v, w.Code, address, body)
				}
			}
		}
	}
}

func TestThisMachineMayLook(t *testing.T) {
	r := newRig(t)
	r.write("t", note{Key: "k", Value: "secret"})
	for _, address := range []string{"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"} {
		for _, host := range []string{"localhost", "LocalHost.:9000", "127.0.0.1:80", "[::1]", "[::1]:80"} {
			w := visitor{address: address, host: host}.ask(r.handler, http.MethodGet, "value?topic=t&offset=0")
			if w.Body.String() != "secret" {
				t.Errorf("%s, asking for %s, got %d: %s", address, host, w.Code, w.Body)
			}
		}
	}
}

func TestAllowAloneSaysWhoMayLook(t *testing.T) {
	r := newRig(t)
	handler := New(r.db, &Options{Allow: func(r *http.Request) bool { return r.Header["Staff"] != nil }})
	staff := visitor{address: "192.0.2.1:1", host: "shop.example", header: "Staff", proto: "HTTP/1.0"}
	for _, address := range []string{"", "metrics", "console.css"} {
		if w := staff.ask(handler, http.MethodGet, address); w.Code != http.StatusOK {
			t.Errorf("staff got %d for %q", w.Code, address)
		}
		if w := local.ask(handler, http.MethodGet, address); w.Code != http.StatusForbidden {
			t.Errorf("this machine got %d for %q", w.Code, address)
		}
	}
}
