package console

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/render"
)

// A holder is an application or a push that compaction of a topic waits for.
type holder struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Topic   string `json:"topic"`
	Running bool   `json:"running"`
	// Offsets and Bytes are what it has yet to read, and SinceMillis is when the oldest of that arrived.
	Offsets     int64 `json:"offsets"`
	Bytes       int64 `json:"bytes"`
	SinceMillis int64 `json:"sinceMillis,omitzero"`
	// Release says how a program removes it, and ReleaseCommand how an operator does.
	Release        string `json:"release"`
	ReleaseCommand string `json:"releaseCommand"`
}

func (c *console) holders(t *topiclog.Topic) []holder {
	holders := []holder{}
	for _, from := range c.engine.Cleaner().Holders(t) {
		h := holder{
			Name: from.Name, Kind: from.Kind, Topic: from.Topic, Running: from.Running, Offsets: from.Offsets, Bytes: from.Bytes,
			Release: from.Release, ReleaseCommand: render.Command("group delete", []string{from.Name}, "--force"),
		}
		if !from.Since.IsZero() {
			h.SinceMillis = from.Since.UnixMilli()
		}
		holders = append(holders, h)
	}
	return holders
}
