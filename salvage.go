package streambed

import (
	"context"

	"github.com/streambed/streambed/internal/engine"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

// A SalvageReport says what [Salvage] found: the damage, how many records were saved, the gaps
// among them, and whether applications' state was left out. [log.SalvageReport] has the fields.
type SalvageReport = log.SalvageReport

// A Gap is a range of a partition's offsets where [Salvage] may have lost records.
// [log.Gap] has the fields.
type Gap = log.Gap

// Salvage copies all that can still be read of a damaged database into a new or
// empty directory, which then opens with [Open]. The damaged one must be closed, and
// is not changed. Damage is no error: the report lists it.
//
// Every record in the copy was once committed, at that offset. But a commit may be
// there in part, and what was deleted may be back. A topic whose name was lost is
// called salvaged-N.
func Salvage(ctx context.Context, from, into string) (SalvageReport, error) {
	return engine.Salvage(ctx, from, into, store.Options{})
}
