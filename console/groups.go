package console

import (
	"slices"
	"time"

	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

// A groupSummary is a group without the list of its partitions, and with its lag over time.
type groupSummary struct {
	Name    string   `json:"name"`
	App     string   `json:"app,omitempty"` // the application whose offsets these are, running or not
	Held    bool     `json:"held"`
	Members []string `json:"members"`
	Topics  []string `json:"topics"`
	Lag     int64    `json:"lag"`
	Lost    int64    `json:"lost"`
	Growth  *float64 `json:"lagGrowthPerSecond"`
	History series   `json:"lagHistory"`
	// Work is set for a work group.
	Work *jsonview.Work `json:"work,omitempty"`
}

// Chart draws the lag.
func (g groupSummary) Chart() chart { return newChart(g.History.points()) }

// RedriveCommand is the command line that drives a work group's dead letters again.
func (g groupSummary) RedriveCommand() string {
	return render.Command("group redrive", []string{g.Name})
}

// Trend says in words where the lag is going.
func (g groupSummary) Trend() string {
	switch {
	case g.Lag == 0:
		return "caught up"
	case g.Growth == nil:
		return "–"
	case *g.Growth > 0:
		return "growing by " + formatRate(g.Growth)
	case *g.Growth < 0:
		return "shrinking by " + formatRate(new(-*g.Growth))
	}
	return "steady"
}

func summariseGroup(g admin.Group, past samples, now time.Time) groupSummary {
	lag := g.Lag()
	s := groupSummary{
		Name:    g.Name,
		App:     g.Application,
		Held:    g.Held,
		Members: append([]string{}, g.Members...),
		Topics:  []string{},
		Lag:     lag,
		Growth:  past.lag[g.Name].rate(now, lag),
		History: past.lag[g.Name].with(now, lag),
		Work:    jsonview.WorkOf(g.Work),
	}
	for _, p := range g.Partitions {
		s.Topics = append(s.Topics, p.Topic)
		s.Lost += p.Lost
	}
	s.Topics = slices.Compact(s.Topics)
	return s
}

type groupsView struct {
	Groups []groupSummary `json:"groups"`
	pager
}

func (*groupsView) heading() string { return "Groups" }

func (c *console) groups(r *request) (*groupsView, error) {
	past := c.history.visit()
	all, err := c.service.Groups(r.Context())
	if err != nil {
		return nil, err
	}
	shown, pager, err := paged(r, all)
	if err != nil {
		return nil, err
	}
	v := &groupsView{Groups: []groupSummary{}, pager: pager}
	for _, g := range shown {
		v.Groups = append(v.Groups, summariseGroup(g, past, c.now()))
	}
	return v, nil
}

// A groupPartition also names the member that reads it.
type groupPartition struct {
	jsonview.Progress
	Member string `json:"member"`
}

type memberRow struct {
	Name       string
	Partitions int
	Lag        int64
}

func memberRows(g admin.Group) []memberRow {
	partitions := map[string]int{}
	lags := map[string]int64{}
	for _, p := range g.Partitions {
		partitions[p.Member]++
		lags[p.Member] += p.Lag
	}
	var rows []memberRow
	for _, name := range g.Members {
		rows = append(rows, memberRow{Name: name, Partitions: partitions[name], Lag: lags[name]})
	}
	return rows
}

type groupView struct {
	groupSummary
	Partitions []groupPartition `json:"partitions"`
	pager
	MemberRows []memberRow `json:"-"`
	LargestLag int64       `json:"-"`
}

func (v *groupView) heading() string { return v.Name }

func (c *console) group(r *request) (*groupView, error) {
	name, err := r.required("name")
	if err != nil {
		return nil, err
	}
	past := c.history.visit()
	g, err := c.service.Group(r.Context(), name)
	if err != nil {
		return nil, err
	}
	shown, pager, err := paged(r, g.Partitions)
	if err != nil {
		return nil, err
	}
	v := &groupView{groupSummary: summariseGroup(g, past, c.now()), Partitions: []groupPartition{}, pager: pager, MemberRows: memberRows(g)}
	for _, p := range shown {
		v.Partitions = append(v.Partitions, groupPartition{Progress: jsonview.ProgressOf(p), Member: p.Member})
	}
	for _, p := range g.Partitions {
		v.LargestLag = max(v.LargestLag, p.Lag)
	}
	return v, nil
}
