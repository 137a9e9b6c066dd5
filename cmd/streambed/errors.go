package main

import (
	"fmt"
	"strings"
)

// A usageError is a command line that is wrong whatever the database holds.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// inCommandWords puts commands and flags where the library's errors name its Go API.
// Of two phrases that begin alike, the longer comes first.
var inCommandWords = strings.NewReplacer(
	"streambed: ", "",
	"context canceled", "interrupted",
	"DB.ConfigureTopic", "'streambed topic alter'",
	"DB.AddPartitions", "'streambed topic alter --partitions'",
	"DB.Groups lists those with offsets or members", "'streambed group list' shows those that have offsets",
	"raise TopicConfig.MaxRecordBytes", "raise the limit with 'streambed topic alter --max-record-bytes'",
	"TopicConfig.IndexKeys", "--index-keys",
	"promote this one first", "promote this one first with 'streambed mirror promote'",
	"with streams.Reset", "with 'streambed group delete --force'",
	"with Salvage", "with 'streambed salvage'",
	"declared with Compact", "declared with --compact",
	"with IndexKeys", "with --index-keys",
	"has IndexKeys", "has --index-keys",
	"have IndexKeys", "have --index-keys",
	"; leave Message.To unset", "; do not name its partition",
	"; leave Topic.Partitioner unset", "; do not name its partition",
	": Partitions is ", ": --partitions is ",
)

// report prints an error, which may quote stored text.
func (c *cli) report(err error) {
	for line := range strings.Lines("streambed: " + inCommandWords.Replace(err.Error())) {
		c.say("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
}
