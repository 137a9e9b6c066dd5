package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/group"
	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/kafka/internal/settings"
)

// sourceGroups returns the offsets of each of the source's groups that the user may describe.
func (p *pull) sourceGroups(ctx context.Context) (map[string]kadm.OffsetResponses, error) {
	req := kmsg.NewPtrListGroupsRequest()
	req.UnknownTags.Set(settings.NoApplicationsTag, nil)
	var names []string
	for _, shard := range p.client.RequestSharded(ctx, req) {
		if shard.Err != nil {
			return nil, clusterError(shard.Err, "listing the groups")
		}
		listed := shard.Resp.(*kmsg.ListGroupsResponse)
		if err := kerr.ErrorForCode(listed.ErrorCode); err != nil && !isHidden(err) {
			return nil, clusterError(err, "listing the groups")
		}
		for _, g := range listed.Groups {
			names = append(names, g.Group)
		}
	}
	groups := map[string]kadm.OffsetResponses{}
	for name, fetched := range p.admin.FetchManyOffsets(ctx, names...) {
		if fetched.Err != nil && !isHidden(fetched.Err) {
			return nil, clusterError(fetched.Err, "reading the offsets of group %s", name)
		}
		groups[name] = fetched.Fetched
	}
	return groups, nil
}

// isHidden reports whether groups are gone, or are none of the user's business.
func isHidden(err error) bool {
	return errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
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

// moveGroup leaves alone a group that is in use here, or whose name is not allowed here. It
// also leaves that of an application, a worker or a push, whose offsets belong with what
// those have done. It does not even reserve one, which could keep its owner from starting.
func (p *pull) moveGroup(ctx context.Context, name string, offsets []group.Offset) error {
	if len(offsets) == 0 || p.DB.Groups().Kind(name) != "" {
		return nil
	}
	release, err := p.DB.Groups().Reserve(name)
	if errors.Is(err, errs.InUse) || errors.Is(err, errs.Invalid) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	if p.DB.Groups().Kind(name) != "" { // Its owner has come and gone meanwhile.
		return nil
	}
	// After a promotion the offsets here are the newer ones.
	unpromoted := store.Funcs{OnCheck: func(*store.Writer) error { return nonePromoted(slices.Values(p.topics)) }}
	return p.DB.Store().Commit(ctx, unpromoted, p.DB.Groups().Move(name, offsets))
}
