// Package console shows a database in a browser: its topics and their records, its
// groups and their lag, and its applications with their tables. It only reads.
//
//	mux.Handle("/console/", console.New(db, nil))
//
// The handler works under any prefix, with or without [http.StripPrefix]. Every page
// is also there as JSON, with ".json" after its name, and "metrics" is in Prometheus'
// text format. Pages load nothing from elsewhere.
//
// The console shows every record. So it answers only this machine, until the program
// says who else may look with [Options.Allow].
package console

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/errs"
)

// Options configure a console. The zero value, like nil, is right for most uses.
type Options struct {
	// Title names the database in every page's heading, to tell consoles apart.
	Title string

	// Allow says who may look. It is asked about every request, from many goroutines, and
	// nothing else is checked. A request that it refuses gets status 403.
	//
	// Nil allows only a client at a loopback address that asks for localhost or a loopback
	// address as its Host. It also refuses what a proxy passed on: a request in HTTP/1.0, or
	// with a header Forwarded, X-Forwarded-*, X-Real-IP or Via.
	Allow func(*http.Request) bool

	_ [0]func() // not comparable, so that any field can be added
}

const securityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type console struct {
	service *admin.Service
	title   string
	allow   func(*http.Request) bool // nil allows only this machine
	history history
}

// New returns a read-only console for db. Make one and keep it, since it holds the samples
// for its charts. Once db is closed, its pages answer with status 503 and its live tails end.
func New(db *streambed.DB, opts *Options) http.Handler {
	service := admin.New(db)
	c := &console{service: service, history: history{service: service}}
	if opts != nil {
		c.title = opts.Title
		c.allow = opts.Allow
	}
	return c
}

func (c *console) now() time.Time { return c.service.Clock().Now() }

// A route answers a request, or returns an error before it has written anything.
type route func(c *console, w http.ResponseWriter, r *request) error

// routes are found by a path's last segment alone, and take names from the query. So no prefix
// needs to be known, every link is relative, and a group may be called "..". An http.ServeMux
// must know the prefix, and fails TestEveryLinkWorksUnderAnyPrefixAndShowsMarkupAsText.
var routes = map[string]route{
	"topics":  page("Topics", (*console).topics),
	"topic":   page("Topics", (*console).topic),
	"records": page("Topics", (*console).records),
	"record":  page("Topics", (*console).record),
	"groups":  page("Groups", (*console).groups),
	"group":   page("Groups", (*console).group),
	"apps":    page("Applications", (*console).apps),
	"app":     page("Applications", (*console).app),
	"table":   page("Applications", (*console).table),
	"tail":    (*console).tail,
	"value":   (*console).value,
	"metrics": (*console).metrics,
}

func (c *console) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", securityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	r := &request{Request: httpRequest}
	r.name, r.json = strings.CutSuffix(lastSegment(r.URL.EscapedPath()), ".json")
	if err := c.admit(httpRequest); err != nil {
		refuse(w, r, err)
		return
	}
	if err := c.serve(w, r); err != nil {
		c.fail(w, r, err)
	}
}

func (c *console) serve(w http.ResponseWriter, r *request) (err error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		return errMethod
	}
	if r.name == "" && !r.json {
		if addSlash(w, r) {
			return nil
		}
		r.name = "topics"
	}
	if !r.json && serveAsset(w, r) {
		return nil
	}
	answer := routes[r.name]
	if answer == nil || r.json && (r.name == "value" || r.name == "metrics") {
		return errs.New(errs.NotFound, "there is no such page; the console begins at its address with a slash at the end")
	}
	if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return errs.New(errs.Invalid, "the query cannot be read: %v", err)
	}
	return answer(c, w, r)
}

// addSlash redirects a request for the bare prefix, from which relative links would
// lead out of the console. After StripPrefix, only RequestURI still has the whole path.
func addSlash(w http.ResponseWriter, r *request) bool {
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err != nil || lastSegment(asked.EscapedPath()) == "" {
		return false
	}
	to := "./" + lastSegment(asked.EscapedPath()) + "/"
	if asked.RawQuery != "" {
		to += "?" + asked.RawQuery
	}
	w.Header().Set("Location", to) // http.Redirect would resolve it against the stripped path
	w.WriteHeader(http.StatusTemporaryRedirect)
	return true
}

func lastSegment(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }
