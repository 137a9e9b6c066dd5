package console

import (
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/doors/jsonview"
	"github.com/streambed/streambed/internal/ground/render"
)

// totals are sums over partitions.
type totals struct {
	// Offsets is at least the number of records, since compaction leaves gaps.
	Offsets int64 `json:"offsets"`
	Written int64 `json:"written"`
	Bytes   int64 `json:"bytes"`
}

func (t *totals) add(partitions []streambed.PartitionInfo) {
	for _, p := range partitions {
		t.Offsets += p.End - p.Start
		t.Written += p.End
		t.Bytes += p.Bytes
	}
}

func totalsOf(partitions []streambed.PartitionInfo) (t totals) {
	t.add(partitions)
	return t
}

// A topicSummary is a topic without the list of its partitions, and with its rate.
type topicSummary struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitionCount"`
	Compact    bool   `json:"compact"`
	IndexKeys  bool   `json:"indexKeys"`
	Mirror     bool   `json:"mirror"`
	Owner      string `json:"owner,omitempty"` // the application whose changelog or dead letters it is
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	// Scheduled is nil if no message is.
	Scheduled *jsonview.Scheduled `json:"scheduled,omitempty"`
	totals
	Rate  *float64 `json:"recordsPerSecond"`
	Chart chart    `json:"-"`
}

func summariseTopic(t admin.Topic, past samples, now time.Time) topicSummary {
	sums := totalsOf(t.Partitions)
	written := past.written[t.ID]
	return topicSummary{
		Name:       t.Name,
		Partitions: len(t.Partitions),
		Compact:    t.Config.Compact,
		IndexKeys:  t.Config.IndexKeys,
		Mirror:     t.Mirror,
		Owner:      t.Owner,
		KeyCodec:   t.KeyCodec,
		ValueCodec: t.ValueCodec,
		Scheduled:  jsonview.ScheduledOf(t.Scheduled),
		totals:     sums,
		Rate:       written.rate(now, sums.Written),
		Chart:      newChart(written.rates()),
	}
}

// A holder also has the Go call and the command that release it.
type holder struct {
	jsonview.Holder
	Release        string `json:"release"`
	ReleaseCommand string `json:"releaseCommand"`
}

func holdersOf(t admin.Topic) []holder {
	holders := make([]holder, len(t.Holders))
	for i, h := range t.Holders {
		command := render.Command("group delete", []string{h.Name}, "--force")
		holders[i] = holder{Holder: jsonview.HolderOf(h), Release: h.Release, ReleaseCommand: command}
	}
	return holders
}

type topicsView struct {
	Topics []topicSummary `json:"topics"`
	pager
	// Holders are those of the page's topics.
	Holders   []holder `json:"holders"`
	DiskBytes int64    `json:"diskBytes"`
	Commits   int64    `json:"commits"`
	Fault     string   `json:"fault,omitempty"`
	// Transactions are the oldest that hold readers up.
	Transactions []transaction `json:"transactions,omitempty"`
	// The totals and Rate are those of all the topics that pass the filter.
	totals
	Rate   *float64 `json:"recordsPerSecond"`
	Filter string   `json:"-"`
}

func (*topicsView) heading() string { return "Topics" }

func (c *console) topics(r *request) (*topicsView, error) {
	stats, err := c.service.Stats(r.Context())
	if err != nil {
		return nil, err
	}
	past := c.history.visit()
	all, err := c.service.Topics(r.Context())
	if err != nil {
		return nil, err
	}
	filter := r.query.Get("filter")
	all = slices.DeleteFunc(all, func(t admin.Topic) bool { return !strings.Contains(strings.ToLower(t.Name), strings.ToLower(filter)) })
	shown, pager, err := paged(r, all)
	if err != nil {
		return nil, err
	}
	v := &topicsView{
		Topics: []topicSummary{}, pager: pager, Holders: []holder{}, Transactions: transactionsIn(stats.Transactions, ""),
		DiskBytes: stats.DiskBytes, Commits: stats.Commits, Fault: messageOf(stats.Err), Filter: filter,
	}
	now := c.now()
	for _, t := range shown {
		v.Topics = append(v.Topics, summariseTopic(t, past, now))
		v.Holders = append(v.Holders, holdersOf(t)...)
	}
	var perSecond float64
	for _, t := range all {
		v.add(t.Partitions)
		if rate := past.written[t.ID].rate(now, totalsOf(t.Partitions).Written); rate != nil {
			perSecond += *rate
			v.Rate = &perSecond
		}
	}
	return v, nil
}

type cleaning struct {
	DirtyOffsets   int64  `json:"dirtyOffsets"`
	RemovedRecords int64  `json:"removedRecords"`
	RemovedBytes   int64  `json:"removedBytes"`
	Fault          string `json:"fault,omitempty"`
}

type topicView struct {
	topicSummary
	Settings jsonview.Settings    `json:"settings"`
	Cleaning cleaning             `json:"cleaning"`
	Holders  []holder             `json:"holders"`
	History  series               `json:"writtenHistory"`
	Rows     []jsonview.Partition `json:"partitions"`
	pager
	Transactions []transaction `json:"transactions,omitempty"`
	LargestBytes int64         `json:"-"`
}

func (v *topicView) heading() string { return v.Name }

// findTopic describes the topic that a parameter names.
func (c *console) findTopic(r *request, parameter string) (admin.Topic, error) {
	name, err := r.required(parameter)
	if err != nil {
		return admin.Topic{}, err
	}
	return c.service.Topic(r.Context(), name)
}

func (c *console) topic(r *request) (*topicView, error) {
	past := c.history.visit()
	t, err := c.findTopic(r, "name")
	if err != nil {
		return nil, err
	}
	open, err := c.service.Transactions(r.Context())
	if err != nil {
		return nil, err
	}
	now := c.now()
	v := &topicView{topicSummary: summariseTopic(t, past, now), Settings: jsonview.SettingsOf(t.Config), Holders: holdersOf(t)}
	v.Transactions = transactionsIn(open, t.Name)
	v.Cleaning = cleaning{
		DirtyOffsets:   t.Cleaner.DirtyOffsets,
		RemovedRecords: t.Cleaner.RemovedRecords,
		RemovedBytes:   t.Cleaner.RemovedBytes,
		Fault:          messageOf(t.Cleaner.Err),
	}
	v.History = past.written[t.ID].with(now, v.Written)
	for _, p := range t.Partitions {
		v.LargestBytes = max(v.LargestBytes, p.Bytes)
	}
	v.Rows, v.pager, err = paged(r, jsonview.PartitionsOf(t.Partitions))
	if err != nil {
		return nil, err
	}
	return v, nil
}
