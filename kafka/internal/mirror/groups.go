package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
)

// sourceGroups returns the offsets of each of the source's groups.
func (p *pull) sourceGroups(ctx context.Context) (map[string]kadm.OffsetResponses, error) {
	listed, err := p.admin.ListGroups(ctx)
	if err != nil || len(listed) == 0 {
		return nil, clusterError(err, "listing the groups")
	}
	groups := map[string]kadm.OffsetResponses{}
	for name, fetched := range p.admin.FetchManyOffsets(ctx, listed.Groups()...) {
		if fetched.Err != nil && !errors.Is(fetched.Err, kerr.GroupIDNotFound) {
			return nil, clusterError(fetched.Err, "reading the offsets of group %s", name)
		}
		groups[name] = fetched.Fetched
	}
	return groups, nil
}

// changedOffsets returns those of a group's offsets that differ here, but none past what has been mirrored.
func (p *pull) changedOffsets(name string, source kadm.OffsetResponses) (offsets []group.Offset) {
	for _, t := range p.topics {
		if len(source[t.Name()]) == 0 {
			continue
		}
		have := p.DB.Groups().Offsets(name, t)
		bounds := p.DB.Log().AllBounds(t)[0]
		for partition := range bounds {
			committed, ok := source.Lookup(t.Name(), int32(partition))
			if !ok || committed.Err != nil || committed.At < 0 {
				continue
			}
			want := group.Offset{Topic: t, Partition: partition, Next: min(committed.At, bounds[partition].End), Metadata: committed.Metadata}
			i, ok := slices.BinarySearchFunc(have, partition, func(o group.Offset, p int) int { return o.Partition - p })
			if !ok || have[i].Next != want.Next || have[i].Metadata != want.Metadata {
				offsets = append(offsets, want)
			}
		}
	}
	return offsets
}

// moveGroup leaves alone a group that is in use here, or whose name is not allowed here.
func (p *pull) moveGroup(ctx context.Context, name string, offsets []group.Offset) error {
	if len(offsets) == 0 {
		return nil
	}
	release, err := p.DB.Groups().Reserve(name)
	if errors.Is(err, errs.InUse) || errors.Is(err, errs.Invalid) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	// After a promotion the offsets here are the newer ones.
	unpromoted := store.Funcs{OnCheck: func(*store.Writer) error { return nonePromoted(slices.Values(p.topics)) }}
	return p.DB.Store().Commit(ctx, unpromoted, p.DB.Groups().Move(name, offsets))
}
