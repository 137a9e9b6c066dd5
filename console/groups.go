package console

import (
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps"
)

type groupSummary struct {
	Name    string   `json:"name"`
	App     string   `json:"app,omitempty"` // whose offsets these are, running or not
	Held    bool     `json:"held"`
	Members []string `json:"members"`
	Topics  []string `json:"topics"`
	Lag     int64    `json:"lag"`
	Growth  *float64 `json:"lagGrowthPerSecond"`
	History series   `json:"lagHistory"`
}

// Chart draws the lag.
func (g groupSummary) Chart() chart { return newChart(g.History.points()) }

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

func (c *console) summariseGroup(info streambed.GroupInfo, past samples) (groupSummary, error) {
	g := groupSummary{Name: info.Name, Held: info.Held, Members: append([]string{}, info.Members...), Topics: []string{}, Lag: info.Lag()}
	for _, p := range info.Partitions {
		g.Topics = slices.Compact(append(g.Topics, p.Topic))
	}
	now := c.now()
	g.Growth, g.History = past.lag[g.Name].rate(now, g.Lag), past.lag[g.Name].with(now, g.Lag)
	owned, err := apps.Owns(c.engine, g.Name)
	if owned {
		g.App = g.Name
	}
	return g, err
}

type groupsView struct {
	Groups []groupSummary `json:"groups"`
	pager
}

func (*groupsView) heading() string { return "Groups" }

func (c *console) groups(r *request) (*groupsView, error) {
	past := c.history.visit()
	infos, err := c.db.Groups()
	if err != nil {
		return nil, err
	}
	v := &groupsView{}
	infos, v.pager, err = paged(r, infos)
	v.Groups = make([]groupSummary, len(infos))
	for i := 0; i < len(infos) && err == nil; i++ {
		v.Groups[i], err = c.summariseGroup(infos[i], past)
	}
	return v, err
}

type groupPartition struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Member    string `json:"member"`
	Committed *int64 `json:"committed"` // null if there is none
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
}

// Next is Committed, for a template that has seen that there is one.
func (p groupPartition) Next() int64 { return *p.Committed }

type memberRow struct {
	Name       string
	Partitions int
	Lag        int64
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
	info, err := c.db.DescribeGroup(name)
	if err != nil {
		return nil, err
	}
	v := &groupView{Partitions: []groupPartition{}}
	if v.groupSummary, err = c.summariseGroup(info, past); err != nil {
		return nil, err
	}
	owned := map[string]memberRow{}
	for _, p := range info.Partitions {
		row := groupPartition{Topic: p.Topic, Partition: p.Partition, Member: p.Member, End: p.End, Lag: p.Lag}
		if p.Committed >= 0 {
			row.Committed = &p.Committed
		}
		v.Partitions = append(v.Partitions, row)
		v.LargestLag = max(v.LargestLag, p.Lag)
		owned[p.Member] = memberRow{Partitions: owned[p.Member].Partitions + 1, Lag: owned[p.Member].Lag + p.Lag}
	}
	for _, name := range info.Members {
		v.MemberRows = append(v.MemberRows, memberRow{name, owned[name].Partitions, owned[name].Lag})
	}
	v.Partitions, v.pager, err = paged(r, v.Partitions)
	return v, err
}
