package settings

import (
	"errors"
	"strings"

	"github.com/streambed/streambed/internal/ground/errs"
)

// An unstoredConfig is one of Kafka's that no setting stands for.
type unstoredConfig struct {
	standard string // Kafka's default
	check    func(value string) error
}

var unstored = map[string]unstoredConfig{
	// These would mean something here, so only what the database does anyway is accepted.
	"compression.gzip.level": only("-1", "the level is fixed"),
	"compression.lz4.level":  only("9", "the level is fixed"),
	"compression.zstd.level": only("3", "the level is fixed"),
	"remote.storage.enable":  only("false", "there is no remote storage"),

	// Every commit is synced, which meets any value of these. But see NeedsSyncs.
	"flush.messages": number(unlimited, 1),
	"flush.ms":       number(unlimited, 0),

	// These are about segment files, replicas, remote storage and old formats, of which there are none.
	"segment.bytes":                           number("1073741824", 1),
	"segment.index.bytes":                     number("10485760", 1),
	"segment.jitter.ms":                       number("0", 0),
	"segment.ms":                              number("604800000", 1),
	"index.interval.bytes":                    number("4096", 0),
	"file.delete.delay.ms":                    number("60000", 0),
	"preallocate":                             flag("false"),
	"unclean.leader.election.enable":          flag("false"),
	"leader.replication.throttled.replicas":   text(""),
	"follower.replication.throttled.replicas": text(""),
	"local.retention.bytes":                   number("-2", -2),
	"local.retention.ms":                      number("-2", -2),
	"remote.log.copy.disable":                 flag("false"),
	"remote.log.delete.on.disable":            flag("false"),
	"message.downconversion.enable":           flag("true"),
	"message.format.version":                  text("3.0-IV1"),
}

// NeedsSyncs returns the error for a Buffered database, if configs ask for writes to be synced.
func NeedsSyncs(configs map[string]string) error {
	for _, name := range []string{"flush.messages", "flush.ms"} {
		if value, given := configs[name]; given && strings.TrimSpace(value) != unlimited {
			return errs.New(errs.Invalid, "%s cannot be set, because the database syncs on a timer of its own; open it without Buffered", name)
		}
	}
	return nil
}

func only(standard, reason string) unstoredConfig {
	return unstoredConfig{standard, func(value string) error {
		if !strings.EqualFold(value, standard) {
			return errors.New(reason + ", so use " + standard)
		}
		return nil
	}}
}

func number(standard string, least int64) unstoredConfig {
	return unstoredConfig{standard, func(value string) error {
		_, err := parseWhole(value, least)
		return err
	}}
}

func flag(standard string) unstoredConfig {
	return unstoredConfig{standard, func(value string) error {
		if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
			return errors.New("use true or false")
		}
		return nil
	}}
}

func text(standard string) unstoredConfig {
	return unstoredConfig{standard, func(string) error { return nil }}
}
