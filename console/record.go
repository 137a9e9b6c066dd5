package console

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/internal/ground/render"
)

// recordLink returns the address of a route for one record.
func recordLink(route string, r admin.Record) string {
	return link(route, "topic", r.Topic, "partition", strconv.Itoa(r.Partition), "offset", strconv.FormatInt(r.Offset, 10))
}

type recordView struct {
	admin.RecordDetail
	Older string `json:"older,omitempty"`
	Newer string `json:"newer,omitempty"`
}

func (v *recordView) heading() string {
	return fmt.Sprintf("%s/%d at %d", v.Topic, v.Partition, v.Offset)
}

func (c *console) record(r *request) (*recordView, error) {
	record, err := c.findRecord(r, r.clipBytes())
	if err != nil {
		return nil, err
	}
	linkTo := func(offset *int64) string {
		if offset == nil {
			return ""
		}
		return r.link("offset", strconv.FormatInt(*offset, 10))
	}
	return &recordView{RecordDetail: record, Older: linkTo(record.OlderOffset), Newer: linkTo(record.NewerOffset)}, nil
}

// value sends a record's value as it is stored, as a download that no browser runs.
func (c *console) value(w http.ResponseWriter, r *request) error {
	record, err := c.findRecord(r, 0)
	if err != nil {
		return err
	}
	if record.Value.Kind == render.Null {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%d-%d.bin"`, record.Topic, record.Partition, record.Offset))
	send(w, r, http.StatusOK, "application/octet-stream", record.Value.Raw)
	return nil
}

// findRecord returns the record that the parameters topic, partition and offset name.
func (c *console) findRecord(r *request, clipBytes int) (admin.RecordDetail, error) {
	topic, noTopic := r.required("topic")
	_, noOffset := r.required("offset")
	partition, badPartition := r.number("partition", 0, 0, math.MaxInt32)
	offset, badOffset := r.number("offset", 0, 0, math.MaxInt64)
	if err := cmp.Or(noTopic, noOffset, badPartition, badOffset); err != nil {
		return admin.RecordDetail{}, err
	}
	return c.service.Record(r.Context(), topic, streambed.Position{Partition: int(partition), Offset: offset}, clipBytes)
}
