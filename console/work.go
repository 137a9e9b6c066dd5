package console

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/streambed/streambed"
)

// collectWork sends nothing for a group that is no work group.
func collectWork(out chan<- prometheus.Metric, g streambed.GroupInfo) {
	w := g.Work
	if w == nil {
		return
	}
	labels := prometheus.Labels{"group": g.Name, "topic": w.Topic}
	out <- metric("work_active", "1 if a program runs the work group.", oneIf(w.Active), labels)
	out <- metric("work_waiting_records", "Records that wait for their turn.", w.Waiting, labels)
	out <- metric("work_running_records", "Records that a handler has in hand.", w.Running, labels)
	out <- metric("work_retrying_records", "Records that have failed, and wait for another attempt.", w.Retrying, labels)
	out <- metric("work_dead_records", "Dead letters that have not been driven again with 'streambed group redrive'.", w.Dead, labels)
	out <- metric("work_oldest_age_seconds", "Age of the oldest record that is not yet done, or 0.", w.OldestAge.Seconds(), labels)
}
