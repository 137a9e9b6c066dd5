package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/ground/errs"
)

//go:embed assets templates
var files embed.FS

// templates are parsed at the first visit, so that importing the package costs nothing.
var templates = sync.OnceValues(func() (*template.Template, error) {
	return template.New("").Funcs(functions).ParseFS(files, "templates/*.html")
})

// assetTypes stands in for mime.TypeByExtension, which on Windows follows the registry. A wrong
// type there would make browsers refuse the asset.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

func serveAsset(w http.ResponseWriter, r *request) bool {
	content, err := files.ReadFile("assets/" + r.name)
	if err != nil {
		return false
	}
	w.Header().Set("Content-Type", assetTypes[path.Ext(r.name)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r.Request, "", time.Time{}, bytes.NewReader(content))
	return true
}

// A view is all that a page shows. The JSON is the same value, so the two cannot
// differ. Fields that only lay out the page are tagged "-".
type view interface {
	comparable
	heading() string
}

// pageData is what a page's template gets.
type pageData[V view] struct {
	Heading, Database, Section string
	JSON                       string // the address of the same data
	Mistake                    string // what is wrong with the input of the page's form
	Page                       V
}

// page makes a route that shows a view through the template of the route's name. A page with
// a form returns its view along with an error in the input, so that the form is shown again.
func page[V view](section string, load func(*console, *request) (V, error)) route {
	return func(c *console, w http.ResponseWriter, r *request) error {
		var none V
		v, err := load(c, r)
		showsForm := v != none && !r.json && errors.Is(err, errs.Invalid)
		if err != nil && !showsForm {
			return err
		}
		data := pageData[V]{Heading: v.heading(), Database: c.title, Section: section, Mistake: messageOf(err), Page: v}
		if err != nil {
			return show(w, r, http.StatusBadRequest, r.name, data)
		}
		data.JSON = linkWith(r.name+".json", r.query)
		return show(w, r, http.StatusOK, r.name, data)
	}
}

// show builds the whole answer first, so that a failure can still have its status.
func show[V view](w http.ResponseWriter, r *request, status int, name string, data pageData[V]) error {
	if r.json {
		body, err := json.Marshal(data.Page)
		if err == nil {
			send(w, r, status, "application/json", append(body, '\n'))
		}
		return err
	}
	body, err := execute(name+".html", data)
	if err == nil {
		send(w, r, status, "text/html; charset=utf-8", body)
	}
	return err
}

func execute[T any](name string, data T) ([]byte, error) {
	t, err := templates()
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	err = t.ExecuteTemplate(&body, name, data)
	return body.Bytes(), err
}

func send(w http.ResponseWriter, r *request, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	if r.Method != http.MethodHead {
		_, _ = w.Write(body) // a client that has gone cannot be told
	}
}

var errMethod = errors.New("the console only reads; use GET or HEAD")

type failure struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (f failure) heading() string { return http.StatusText(f.Status) }

// messageOf returns what a page says about err, or "" if that is nil.
func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return errs.Bare(err).Error()
}

func failureOf(err error) failure {
	f := failure{Status: http.StatusInternalServerError, Message: messageOf(err)}
	switch {
	case errors.Is(err, errRefused):
		f.Status = http.StatusForbidden
	case errors.Is(err, errMethod):
		f.Status = http.StatusMethodNotAllowed
	case errors.Is(err, errs.Invalid):
		f.Status = http.StatusBadRequest
	case errors.Is(err, errs.NotFound):
		f.Status = http.StatusNotFound
	case errors.Is(err, errs.Trimmed), errors.Is(err, errs.Conflict): // the latter for a Seq that a restore has lost
		f.Status = http.StatusGone
	case errors.Is(err, errs.Closed):
		f.Status = http.StatusServiceUnavailable
	}
	return f
}

// refuse answers in plain text or JSON. A page would give away the database's title, and its
// style sheet would be refused too.
func refuse(w http.ResponseWriter, r *request, err error) {
	f := failureOf(err)
	if !r.json || show(w, r, f.Status, "error", pageData[failure]{Page: f}) != nil {
		http.Error(w, f.Message, f.Status)
	}
}

func (c *console) fail(w http.ResponseWriter, r *request, err error) {
	f := failureOf(err)
	if show(w, r, f.Status, "error", pageData[failure]{Heading: f.heading(), Database: c.title, Page: f}) != nil {
		http.Error(w, f.Message, f.Status)
	}
}
