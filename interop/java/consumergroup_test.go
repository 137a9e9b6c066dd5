//go:build linux

package java

import (
	"fmt"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/interop/internal/child"
)

// consumerProtocol takes a group from the classic protocol to that of KIP-848, one member at a time.
func consumerProtocol(s *shell) {
	s.create("t", streambed.TopicConfig{Partitions: 4})
	expect.OK(s, s.db.ResetGroup(s.Context(), "g", "t", streambed.AtOffset(0)))
	seen := func() string { return s.run("seen", "old") + s.run("seen", "new") }
	owns := func(member string, n int) {
		child.Until(s, fmt.Sprint(member, " has ", n, " partitions"), func() bool { return s.run("assigned", member) == fmt.Sprintln(n) })
	}
	writeAndRead := func(key string, total int) {
		s.write("t", key)
		child.Until(s, "all is read", func() bool { return strings.Count(seen(), "\n") >= total })
	}
	s.run("join", s.addr, "t", "group.id=g", "client.id=old", "heartbeat.interval.ms=100")
	owns("old", 4)
	s.run("join", s.addr, "t", "group.id=g", "client.id=new", "group.protocol=consumer")
	owns("new", 2)
	owns("old", 2)
	writeAndRead("mixed", 4)
	s.tool(groups, "--describe --group g --members --verbose", `^g old-\S+ /127.0.0.1 old 2 .* false`, `^g \S+ /127.0.0.1 new 2 .* true`)

	s.run("leave", "old")
	owns("new", 4)
	writeAndRead("alone", 8)
	s.run("join", s.addr, "t", "group.id=g", "client.id=static", "group.protocol=consumer", "group.instance.id=one")
	owns("static", 2)
	s.tool(groups, "--describe --group g --state", `^g .* uniform Stable 2`)
	s.tool(groups, "--list --type consumer", `^g Consumer`)
	s.run("leave", "static")
	s.write("t", "resumed")
	s.run("join", s.addr, "t", "group.id=g", "client.id=again", "group.protocol=consumer", "group.instance.id=one")
	child.Until(s, "all is read", func() bool { return strings.Count(seen()+s.run("seen", "again"), "\n") >= 12 })
	s.run("leave", "again")
	s.run("leave", "new")
	expect.Equal(s, strings.Count(seen()+s.run("seen", "static")+s.run("seen", "again"), "\n"), 12)
	expect.Equal(s, s.committed("g"), "[3 3 3 3]")
}
