// Package console shows a database in a browser.
package console

import (
	"net/http"

	"github.com/streambed/streambed"
)

// Options configure a console. The zero value, like nil, is right for most uses.
type Options struct {
	// Title names the database in every page's heading, to tell consoles apart.
	Title string
}

// New returns a read-only console for db.
func New(db *streambed.DB, opts *Options) http.Handler { return http.NotFoundHandler() }
