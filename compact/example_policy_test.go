package compact_test

import (
	"fmt"
	"time"

	"github.com/streambed/streambed/compact"
	"github.com/streambed/streambed/log"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A program that keeps its own copy of a topic can drop what the topic drops.
func ExamplePolicy() {
	policy := compact.NewPolicy(log.Config{RetainFor: time.Hour})
	records := []log.Record{
		{Entry: log.Entry{Offset: 0}, Arrival: noon.Add(-2 * time.Hour).UnixMilli()},
		{Entry: log.Entry{Offset: 1}, Arrival: noon.Add(-time.Minute).UnixMilli()},
	}
	for _, r := range records {
		expiry, expires := policy.ExpiresAt(time.UnixMilli(r.Arrival))
		if expires && !expiry.After(noon) {
			fmt.Println("drop offset", r.Offset)
		}
	}
	// Output: drop offset 0
}

// By default a topic keeps everything.
func ExampleNewPolicy() {
	policy := compact.NewPolicy(log.Config{})
	_, expires := policy.ExpiresAt(noon)
	_, compactable := policy.CompactableAt(noon)
	fmt.Println(expires, compactable)
	// Output: false false
}

func ExamplePolicy_ExpiresAt() {
	policy := compact.NewPolicy(log.Config{RetainFor: 7 * 24 * time.Hour})
	fmt.Println(policy.ExpiresAt(noon))
	// Output: 2030-01-08 12:00:00 +0000 UTC true
}

func ExamplePolicy_ExcessBytes() {
	policy := compact.NewPolicy(log.Config{RetainBytes: 1000})
	fmt.Println(policy.ExcessBytes(900), policy.ExcessBytes(1200))
	// Output: 0 200
}

func ExamplePolicy_CompactableAt() {
	policy := compact.NewPolicy(log.Config{Compact: true, MinCompactionLag: time.Hour})
	fmt.Println(policy.CompactableAt(noon))
	// Output: 2030-01-01 13:00:00 +0000 UTC true
}

func ExamplePolicy_DeletionDueAt() {
	policy := compact.NewPolicy(log.Config{Compact: true, RetainTombstonesFor: 8 * time.Hour})
	fmt.Println(policy.DeletionDueAt(noon))
	// Output: 2030-01-01 16:00:00 +0000 UTC true
}

// By default a tombstone stays for a day.
func ExamplePolicy_TombstoneExpiresAt() {
	policy := compact.NewPolicy(log.Config{Compact: true})
	fmt.Println(policy.TombstoneExpiresAt(noon))
	// Output: 2030-01-02 12:00:00 +0000 UTC true
}

// With 250 new records after 1,000 clean ones, a fifth of the partition is dirty.
func ExamplePolicy_MinDirtyRecords() {
	policy := compact.NewPolicy(log.Config{Compact: true, MinDirtyRatio: 0.2})
	fmt.Println(policy.MinDirtyRecords(1000))
	// Output: 250 true
}
