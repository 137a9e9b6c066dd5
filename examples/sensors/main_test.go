package main

import (
	"testing"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/streambedtest"
)

func Example() {
	main()
	// Output:
	// 09:00 freezer: 4 readings from -18.0 to -16.8 °C, mean -17.4
	// 09:00 kitchen: 4 readings from 20.0 to 20.6 °C, mean 20.3
	// 09:01 freezer: 2 readings from -16.4 to -16.0 °C, mean -16.2
	// 09:01 kitchen: 4 readings from 20.8 to 21.4 °C, mean 21.1
	// 09:02 kitchen: 4 readings from 21.6 to 22.2 °C, mean 21.9
	// 09:02:45 ALERT freezer: silent since 09:01:15
}

func TestAMinuteIsSummedUpOnceAfterItsGrace(t *testing.T) {
	d := streambedtest.Start(t, newTopology(), nil)
	delayed := streambed.Message[string, float64]{Key: "attic", Value: 9, Time: d.Now()}

	streambedtest.Send(d, readings, "attic", 5)
	d.Advance(time.Minute)
	streambedtest.Send(d, readings, "attic", 100)
	streambedtest.SendBatch(d, readings, delayed)
	if got := streambedtest.Read(d, summaries); len(got) != 0 {
		t.Fatalf("within the grace got %v", got)
	}

	d.Advance(grace)
	streambedtest.Send(d, readings, "attic", 100)
	streambedtest.SendBatch(d, readings, delayed) // too late
	got := streambedtest.Read(d, summaries)
	if len(got) != 1 {
		t.Fatalf("got %v, want one summary", got)
	}
	if s := got[0].Value; !s.Minute.Equal(delayed.Time) || s.Count != 2 || s.Min != 5 || s.Max != 9 || s.Sum != 14 {
		t.Errorf("got %+v, want the first minute, with 5 and 9", s)
	}
}

func TestEachSilenceRaisesOneAlert(t *testing.T) {
	d := streambedtest.Start(t, newTopology(), nil)
	streambedtest.Send(d, readings, "retired", 1)
	streambedtest.Delete(d, readings, "retired")

	for range 2 {
		streambedtest.Send(d, readings, "attic", 5)
		d.Advance(silentAfter - time.Second)
		streambedtest.Send(d, readings, "attic", 5)
		lastHeard := d.Now()
		d.Advance(silentAfter - time.Second)
		if got := streambedtest.Read(d, alerts); len(got) != 0 {
			t.Fatalf("before the deadline got %v", got)
		}

		d.Advance(time.Second)
		if got := streambedtest.Read(d, alerts); len(got) != 1 || got[0].Key != "attic" || !got[0].Value.LastHeard.Equal(lastHeard) {
			t.Fatalf("got %v, want an alert for the attic, last heard at %v", got, lastHeard)
		}
		d.Advance(time.Hour)
	}
}
