package erasure

import (
	"cmp"
	"slices"

	"github.com/streambed/streambed/compact"
)

// A report is a compact.ErasureReport in the making. Its lists may name a place many times.
type report struct {
	records                  int64
	erased, stale, unreached []compact.Place
}

func (r *report) removed(place compact.Place, count int64) {
	if count == 0 {
		return
	}
	if i := slices.IndexFunc(r.erased, func(p compact.Place) bool { return comparePlaces(p, place) == 0 }); i >= 0 {
		r.erased[i].Removed += count
		return
	}
	place.Removed = count
	r.erased = append(r.erased, place)
}

func (r *report) hasErased(place compact.Place) bool {
	return slices.ContainsFunc(r.erased, func(p compact.Place) bool { return comparePlaces(p, place) == 0 })
}

func (r *report) leftStale(place compact.Place, reason string) {
	place.Reason = reason
	r.stale = append(r.stale, place)
}

func (r *report) missed(place compact.Place, reason string) {
	place.Reason = reason
	r.unreached = append(r.unreached, place)
}

func (r *report) finish() compact.ErasureReport {
	return compact.ErasureReport{Records: r.records, Erased: eachOnce(r.erased), Stale: eachOnce(r.stale), Unreached: eachOnce(r.unreached)}
}

// eachOnce sorts places, and keeps the first reason for each.
func eachOnce(places []compact.Place) []compact.Place {
	slices.SortStableFunc(places, comparePlaces)
	return slices.CompactFunc(places, func(a, b compact.Place) bool { return comparePlaces(a, b) == 0 })
}

// comparePlaces puts stores before topics.
func comparePlaces(a, b compact.Place) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Application, b.Application), cmp.Compare(a.Store, b.Store))
}
