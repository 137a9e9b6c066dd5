//go:build linux

package mirror

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/interop/internal/child"
	"github.com/streambed/streambed/interop/internal/jvm"
	"github.com/streambed/streambed/kafka"
)

// allow gives the user exactly these permissions. They are written as errors name them, such as
// "Read on topic orders".
func (c *cluster) allow(t *testing.T, permissions ...string) {
	t.Helper()
	all := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Operations(kadm.OpAny)
	awaitCount := func(n int) {
		child.Until(t, "the broker has the ACLs", func() bool {
			described, err := c.admin.DescribeACLs(t.Context(), all)
			expect.OK(t, err)
			expect.OK(t, described[0].Err)
			return len(described[0].Described) == n
		})
	}
	_, err := c.admin.DeleteACLs(t.Context(), all)
	expect.OK(t, err)
	awaitCount(0)

	req := kmsg.NewPtrCreateACLsRequest()
	for _, permission := range permissions {
		words := strings.Fields(permission)
		acl := kmsg.CreateACLsRequestCreation{
			ResourceName: words[len(words)-1], ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + jvm.User, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		expect.OK(t, acl.Operation.UnmarshalText([]byte(words[0])))
		expect.OK(t, acl.ResourceType.UnmarshalText([]byte(strings.Join(words[2:len(words)-1], ""))))
		req.Creations = append(req.Creations, acl)
	}
	client := connect(t, c.Addr)
	defer client.Close()
	_, err = req.RequestWith(t.Context(), client)
	expect.OK(t, err)
	awaitCount(len(permissions))
}

func (c *cluster) guarded() kafka.Cluster {
	return kafka.Cluster{Brokers: []string{c.Guarded}, User: jvm.User, Password: jvm.Password, Mechanism: "PLAIN"}
}

func (c *cluster) pushPermissions(t *testing.T) {
	dir := t.TempDir()
	appendKeys(t, dir, "allowed", "a", "b")
	with(t, dir, func(db *streambed.DB) {
		push := func() error { return kafka.Push(deadline(t), db, c.guarded(), &kafka.MirrorOptions{Once: true}) }
		id, err := access.Engine(db).ClusterID(t.Context())
		expect.OK(t, err)
		needed := []string{
			"Create on topic allowed", "DescribeConfigs on topic allowed", "Write on topic allowed", "Read on topic allowed",
			"Write on transactional id streambed-" + id, "Read on group streambed-" + id,
		}
		for i, missing := range needed {
			c.allow(t, slices.Delete(slices.Clone(needed), i, i+1)...)
			expect.ErrorText(t, push(), "needs the permission "+missing)
		}
		c.allow(t, needed[1:]...) // The topic exists by now.
		expect.OK(t, push())
	})
	compare(t, served(t, c.Addr, "allowed", kgo.ReadCommitted()), stored(t, dir, "allowed"), sameContent)
}

func (c *cluster) pullPermissions(t *testing.T) {
	ctx := deadline(t)
	_, err := c.admin.CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "readable")
	expect.OK(t, err)
	expect.OK(t, connect(t, c.Addr).ProduceSync(ctx, &kgo.Record{Topic: "readable", Key: []byte("a")}).FirstErr())
	var offsets kadm.Offsets
	offsets.AddOffset("readable", 0, 1, -1)
	for _, group := range []string{"ours", "theirs"} {
		expect.OK(t, c.admin.CommitAllOffsets(ctx, group, offsets))
	}
	pulls := func(wantCompact bool, wantGroups []string, permissions ...string) {
		t.Helper()
		c.allow(t, permissions...)
		dir := t.TempDir()
		with(t, dir, func(db *streambed.DB) {
			expect.OK(t, kafka.Pull(ctx, db, c.guarded(), &kafka.MirrorOptions{Once: true}))
			info, err := db.DescribeTopic("readable")
			expect.OK(t, err)
			expect.Equal(t, info.Config.Compact, wantCompact)
			expect.Equal(t, info.Config.RetainFor, streambed.Forever)
			if names := access.Engine(db).Groups().Names(); !slices.Equal(names, wantGroups) {
				t.Errorf("with %q came the groups %q, want %q", permissions, names, wantGroups)
			}
		})
		compare(t, stored(t, dir, "readable"), served(t, c.Addr, "readable", kgo.ReadCommitted()), identical)
	}
	const read = "Read on topic readable"
	pulls(false, nil, read)
	pulls(true, []string{"ours"}, read, "DescribeConfigs on topic readable", "Describe on group ours")
	// This user is told of every group, but may describe only one.
	pulls(false, []string{"ours"}, read, "Describe on cluster kafka-cluster", "Describe on group ours")

	with(t, t.TempDir(), func(db *streambed.DB) {
		pull := func() error {
			return kafka.Pull(ctx, db, c.guarded(), &kafka.MirrorOptions{Once: true, Topics: []string{"readable"}})
		}
		c.allow(t, "Describe on topic readable")
		expect.ErrorText(t, pull(), "needs the permission "+read)
		c.allow(t, "Describe on group ours")
		expect.ErrorText(t, pull(), "needs the permission "+read)
	})
}
