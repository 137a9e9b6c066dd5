package console

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
)

const (
	defaultLimit = 50
	maxLimit     = 500
)

// A request is a call of one route. A parameter that is empty counts as missing,
// since that is how a form sends a field left blank.
type request struct {
	*http.Request
	name  string // of the route
	json  bool
	query url.Values
}

func (r *request) required(name string) (string, error) {
	if value := r.query.Get(name); value != "" {
		return value, nil
	}
	return "", errs.New(errs.Invalid, "the parameter %s is missing; add %[1]s= to the address", name)
}

// optional returns a parameter, or nil if it is missing.
func (r *request) optional(name string) *string {
	if value := r.query.Get(name); value != "" {
		return &value
	}
	return nil
}

// number returns a parameter that must lie from low to high. If it is missing, it returns otherwise.
func (r *request) number(name string, otherwise, low, high int64) (int64, error) {
	text := strings.TrimSpace(r.query.Get(name))
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, ",", ""), 10, 64) // pages show numbers with commas
	if err == nil && low <= n && n <= high {
		return n, nil
	}
	if high == math.MaxInt64 {
		return 0, errs.New(errs.Invalid, "%s is %.40q; use a whole number from %d up", name, text, low)
	}
	return 0, errs.New(errs.Invalid, "%s is %.40q; use a whole number from %d to %d", name, text, low, high)
}

func (r *request) limit(otherwise int64) (int, error) {
	n, err := r.number("limit", otherwise, 1, maxLimit)
	return int(n), err
}

// link returns the relative address of a route, with pairs of parameters and values.
func link(route string, pairs ...string) string { return linkWith(route, url.Values{}, pairs...) }

// linkWith adds pairs to a query. An empty value removes its parameter.
func linkWith(route string, query url.Values, pairs ...string) string {
	query = maps.Clone(query)
	for i := 0; i+1 < len(pairs); i += 2 {
		name, value := pairs[i], pairs[i+1]
		if value == "" {
			query.Del(name)
		} else {
			query.Set(name, value)
		}
	}
	if len(query) == 0 {
		return route
	}
	return route + "?" + query.Encode()
}

// sameFormat returns the name of a route, with ".json" if r asks for JSON.
func (r *request) sameFormat(route string) string {
	if r.json {
		return route + ".json"
	}
	return route
}

// link returns r's own address with some parameters changed.
func (r *request) link(pairs ...string) string {
	return linkWith(r.sameFormat(r.name), r.query, pairs...)
}

// A pager says which part of a list a page has.
type pager struct {
	Total    int    `json:"total"`
	Previous string `json:"previous,omitempty"`
	Next     string `json:"next,omitempty"`
	from, to int
}

// Range is for a page's caption.
func (p pager) Range() string {
	return fmt.Sprintf("%s–%s of %s", formatCount(int64(min(p.from+1, p.to))), formatCount(int64(p.to)), formatCount(int64(p.Total)))
}

// paged returns the part of a list that r asks for.
func paged[T any](r *request, all []T) ([]T, pager, error) {
	const rows = 100
	limit, err := r.limit(rows)
	if err != nil {
		return nil, pager{}, err
	}
	skip, err := r.number("skip", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, pager{}, err
	}
	p := pager{Total: len(all), from: int(min(skip, int64(len(all))))}
	p.to = min(p.from+limit, len(all))
	if p.from > 0 {
		p.Previous = r.link("skip", strconv.Itoa(max(p.from-limit, 0)))
	}
	if p.to < len(all) {
		p.Next = r.link("skip", strconv.Itoa(p.to))
	}
	return all[p.from:p.to], p, nil
}
