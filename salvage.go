package streambed

import (
	"context"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/store"
)

// A SalvageReport says what [Salvage] found.
type SalvageReport struct {
	// Damage has an error for each file, block, batch or run of commits that could not
	// be read. If it is empty, the copy has everything.
	Damage []error
	// Records is how many records the copy has.
	Records int64
	// Gaps are where records may have been lost. Those lost from the very end of a
	// partition leave none, unless something else still tells of their offsets.
	Gaps []Gap
	// StateDropped says that the damage may have reached the tables of streams
	// applications, so all were left out. Such an application refuses to start until
	// it is told to reprocess its input, unless it has changelogs to rebuild from.
	// If groups' offsets were damaged too, so does any application on its first start.
	StateDropped bool
}

// A Gap is the offsets of a partition from From up to, but not including, To. In a
// compacted topic it may also span records that were saved.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64
}

// Salvage copies all that can still be read of a damaged database into a new or
// empty directory, which then opens with [Open]. The damaged one must be closed, and
// is not changed. Damage is no error: the report lists it.
//
// Every record in the copy was once committed, at that offset. But a commit may be
// there in part, and what was deleted may be back. A topic whose name was lost is
// called salvaged-N.
func Salvage(ctx context.Context, from, into string) (SalvageReport, error) {
	found, err := engine.Salvage(ctx, from, into, store.Options{})
	if err != nil {
		return SalvageReport{}, err
	}
	report := SalvageReport{Damage: found.Damage, Records: found.Records, StateDropped: found.StateDropped}
	for _, gap := range found.Gaps {
		report.Gaps = append(report.Gaps, Gap(gap))
	}
	return report, nil
}
