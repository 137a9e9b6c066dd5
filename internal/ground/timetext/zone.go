package timetext

import (
	"fmt"
	"time"
)

// instants returns when the clocks of zone show wall, which is given as if in UTC. They do
// so twice in the hour after they go back, and never in the hour that they skip.
func instants(wall time.Time, zone *time.Location) (found []time.Time) {
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		offset := offsetAt(wall.Add(near), zone)
		t := wall.Add(-offset).In(zone)
		if offsetAt(t, zone) == offset && (len(found) == 0 || !t.Equal(found[0])) {
			found = append(found, t)
		}
	}
	return found
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// inZone returns the one instant at which the clocks of zone show wall.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	switch found := instants(wall, zone); len(found) {
	case 0:
		return time.Time{}, fmt.Errorf("does not exist in %s, where clocks skip it; mend it, or give another --zone", zone)
	case 1:
		return found[0], nil
	default:
		return time.Time{}, fmt.Errorf("is ambiguous: it comes twice in %s, where clocks go back; add its offset, %s or %s",
			zone, found[0].Format("-07:00"), found[1].Format("-07:00"))
	}
}

// startOfDay returns the first instant of a day in zone, whose clocks may change at midnight.
func startOfDay(midnight time.Time, zone *time.Location) time.Time {
	if found := instants(midnight, zone); len(found) > 0 {
		return found[0]
	}
	return midnight.Add(-offsetAt(midnight.Add(-24*time.Hour), zone))
}

// abbreviated is inZone for a time that ends in an abbreviation such as CET, which says
// which of two instants is meant.
func abbreviated(wall time.Time, zone *time.Location, name string) (time.Time, error) {
	for _, t := range instants(wall, zone) {
		if actual, _ := t.Zone(); actual == name {
			return t, nil
		}
	}
	for month := -12; month <= 12; month++ { // the zone may use it in another season
		near := wall.AddDate(0, month, 0).In(zone)
		if used, _ := near.Zone(); used != name {
			continue
		}
		t, err := inZone(wall, zone)
		if err != nil {
			return time.Time{}, err
		}
		return time.Time{}, fmt.Errorf("has the abbreviation %s, but %s is on %s then; write %s if its clocks are meant, or %s for %[1]s",
			name, zone, t.Format("MST"), t.Format("-07:00"), near.Format("-07:00"))
	}
	return time.Time{}, &unclearError{"has the abbreviation " + name + ", which zones share", "name its zone, as in --zone America/Chicago"}
}
