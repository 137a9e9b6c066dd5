package console

import (
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/log"
)

// totals sum up partitions.
type totals struct {
	// Offsets is at least the number of records: compaction leaves gaps.
	Offsets int64 `json:"offsets"`
	Written int64 `json:"written"`
	Bytes   int64 `json:"bytes"`
}

func sum(partitions []log.Bounds) (t totals) {
	for _, b := range partitions {
		t = totals{t.Offsets + b.End - b.Start, t.Written + b.End, t.Bytes + b.Bytes}
	}
	return t
}

type topicSummary struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitionCount"`
	Compact    bool   `json:"compact"`
	IndexKeys  bool   `json:"indexKeys"`
	Mirror     bool   `json:"mirror"`
	Owner      string `json:"owner,omitempty"` // the application whose changelog or dead letters it is
	KeyCodec   string `json:"keyCodec"`
	ValueCodec string `json:"valueCodec"`
	totals
	Rate  *float64 `json:"recordsPerSecond"`
	Chart chart    `json:"-"`
}

func summarise(t *topiclog.Topic, bounds []log.Bounds, past samples, now time.Time) topicSummary {
	config := t.Config()
	s := topicSummary{Name: t.Name(), Partitions: len(bounds), Compact: config.Compact, IndexKeys: config.IndexKeys, totals: sum(bounds)}
	s.KeyCodec, s.ValueCodec = t.Codecs()
	s.Mirror, s.Owner = t.Source() != "", t.Owner().Application
	s.Rate, s.Chart = past.written[t.ID()].rate(now, s.Written), newChart(past.written[t.ID()].rates())
	return s
}

type topicsView struct {
	Topics []topicSummary `json:"topics"`
	pager
	// Holders are those of the page's topics.
	Holders   []holder `json:"holders"`
	DiskBytes int64    `json:"diskBytes"`
	Commits   int64    `json:"commits"`
	Fault     string   `json:"fault,omitempty"`
	totals
	Rate   *float64 `json:"recordsPerSecond"`
	Filter string   `json:"-"`
}

func (*topicsView) heading() string { return "Topics" }

func (c *console) topics(r *request) (*topicsView, error) {
	stats, err := c.engine.Store().Stats()
	if err != nil {
		return nil, err
	}
	v := &topicsView{Topics: []topicSummary{}, Holders: []holder{}, DiskBytes: stats.DiskBytes, Commits: stats.Commits, Filter: r.query.Get("filter")}
	v.Fault = message(c.engine.Store().Err())
	past := c.history.visit()
	now := c.now()
	all := slices.DeleteFunc(c.engine.Log().Topics(), func(t *topiclog.Topic) bool {
		return !strings.Contains(strings.ToLower(t.Name()), strings.ToLower(v.Filter))
	})
	if _, v.pager, err = paged(r, all); err != nil {
		return nil, err
	}
	var perSecond float64
	for i, bounds := range c.engine.Log().Cut(all...) {
		t := sum(bounds)
		v.totals = totals{v.Offsets + t.Offsets, v.Written + t.Written, v.Bytes + t.Bytes}
		if rate := past.written[all[i].ID()].rate(now, t.Written); rate != nil {
			perSecond, v.Rate = perSecond+*rate, &perSecond
		}
		if v.from <= i && i < v.to {
			v.Topics = append(v.Topics, summarise(all[i], bounds, past, now))
			v.Holders = append(v.Holders, c.holders(all[i])...)
		}
	}
	return v, nil
}

// settings has -1 for a limit that is not set.
type settings struct {
	Compact                   bool    `json:"compact"`
	IndexKeys                 bool    `json:"indexKeys"`
	RetainForMillis           int64   `json:"retainForMillis"`
	RetainBytes               int64   `json:"retainBytes"`
	RetainTombstonesForMillis int64   `json:"retainTombstonesForMillis"`
	MinCompactionLagMillis    int64   `json:"minCompactionLagMillis"`
	MinDirtyRatio             float64 `json:"minDirtyRatio"`
	Compression               string  `json:"compression"`
	ArrivalTime               bool    `json:"arrivalTime"`
	MaxRecordBytes            int64   `json:"maxRecordBytes"`
}

func settingsOf(c log.Config) settings {
	millis := func(d time.Duration) int64 {
		if d < 0 {
			return -1
		}
		return d.Milliseconds()
	}
	return settings{
		c.Compact, c.IndexKeys, millis(c.RetainFor), c.RetainBytes, millis(c.RetainTombstonesFor), millis(c.MinCompactionLag),
		c.MinDirtyRatio, string(c.Compression), c.ArrivalTime, int64(c.MaxRecordBytes),
	}
}

type partitionRow struct {
	Partition int   `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	Bytes     int64 `json:"bytes"`
}

type cleaning struct {
	DirtyOffsets   int64  `json:"dirtyOffsets"`
	RemovedRecords int64  `json:"removedRecords"`
	RemovedBytes   int64  `json:"removedBytes"`
	Fault          string `json:"fault,omitempty"`
}

type topicView struct {
	topicSummary
	Settings settings       `json:"settings"`
	Cleaning cleaning       `json:"cleaning"`
	Holders  []holder       `json:"holders"`
	History  series         `json:"writtenHistory"`
	Rows     []partitionRow `json:"partitions"`
	pager
	LargestBytes int64 `json:"-"`
}

func (v *topicView) heading() string { return v.Name }

func (c *console) findTopic(r *request, parameter string) (*topiclog.Topic, error) {
	name, err := r.required(parameter)
	if err != nil {
		return nil, err
	}
	return c.engine.Log().Topic(name)
}

func (c *console) topic(r *request) (*topicView, error) {
	t, err := c.findTopic(r, "name")
	if err != nil {
		return nil, err
	}
	past := c.history.visit()
	now := c.now()
	bounds := c.engine.Log().Cut(t)[0]
	progress := c.engine.Cleaner().Stats(t)
	v := &topicView{
		topicSummary: summarise(t, bounds, past, now), Settings: settingsOf(t.Config()), Holders: c.holders(t),
		Cleaning: cleaning{progress.DirtyOffsets, progress.RemovedRecords, progress.RemovedBytes, message(progress.Err)},
	}
	v.History = past.written[t.ID()].with(now, v.Written)
	for p, b := range bounds {
		v.Rows = append(v.Rows, partitionRow{p, b.Start, b.End, b.Bytes})
		v.LargestBytes = max(v.LargestBytes, b.Bytes)
	}
	v.Rows, v.pager, err = paged(r, v.Rows)
	return v, err
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return failureOf(err).Message
}
