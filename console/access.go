package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

var errRefused = errors.New("this console refuses the request")

// admit returns nil if r is allowed, and otherwise an error that says why not.
func (c *console) admit(r *http.Request) error {
	if c.allow != nil {
		if !c.allow(r) {
			return fmt.Errorf("%w, as the program's console.Options.Allow has decided", errRefused)
		}
		return nil
	}
	if why := whyNotLocal(r); why != "" {
		return fmt.Errorf("%w, since %s. To say who else may look, set console.Options.Allow, or give 'streambed serve' a password",
			errRefused, why)
	}
	return nil
}

// whyNotLocal returns what shows that r was not made on this machine and for it, or "".
func whyNotLocal(r *http.Request) string {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !client.Addr().IsLoopback() {
		return "it does not come from a loopback address"
	}
	if !isLoopbackHost(r.Host) {
		return "its Host is not localhost or a loopback address"
	}
	if isProxied(r) {
		return "it looks as if a proxy passed it on"
	}
	return ""
}

// isLoopbackHost keeps out a web page whose own name was made to resolve to this machine
// (DNS rebinding). Any port will do, so that a tunnel works.
func isLoopbackHost(hostAndPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostAndPort}).Hostname(), ".")
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// isProxied looks for the marks of a proxy, which connects from loopback on behalf of anyone.
// Nginx with a bare proxy_pass adds no header, but it speaks HTTP/1.0, which no browser does.
func isProxied(r *http.Request) bool {
	for name := range r.Header {
		name = strings.ToLower(name)
		if name == "forwarded" || name == "via" || name == "x-real-ip" || strings.HasPrefix(name, "x-forwarded-") {
			return true
		}
	}
	return r.Proto == "HTTP/1.0"
}
